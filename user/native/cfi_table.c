#include "native/cfi_table.h"

#include <dwarf.h>

#include "base/array.h"

#define MAX_FUNCTIONS (2 * MIB)
#define MAX_SCAN_BYTES (256 * MIB) // a bound on the work, since many FDEs can share one huge CIE

struct index_entry {
    uint32_t start;    // the function's offset from `base`
    uint32_t position; // the FDE's offset in its section
};

struct cfi_table {
    struct cfi_section section;
    uint64_t base;
    ARRAY(struct index_entry) index;
    // A large file has no index in memory. Its .eh_frame_hdr table is searched in the file instead, and `correction`
    // converts each of that table's entries to the form above.
    struct file_range stored_index;
    struct index_entry correction;
};

// The .eh_frame_hdr header as every linker writes it. Sorted pairs of a function and its FDE follow, both relative to
// the header's start.
struct eh_frame_hdr {
    uint8_t version, section_encoding, count_encoding, pair_encoding;
    int32_t section;
    uint32_t count;
};

static struct index_entry corrected(const struct cfi_table *table, struct index_entry stored)
{
    return (struct index_entry){ stored.start + table->correction.start, stored.position + table->correction.position };
}

static bool use_eh_frame_hdr(struct cfi_table *table, const struct elf_file *file)
{
    struct file_range stored = elf_file__segment_of_type(file, PT_GNU_EH_FRAME);
    struct eh_frame_hdr header;
    if (!file_range__read(&stored, 0, &header, sizeof(header)) || header.version != 1 ||
        header.section_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) || header.count_encoding != DW_EH_PE_udata4 ||
        header.pair_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) || header.count > MAX_FUNCTIONS ||
        header.count * sizeof(struct index_entry) > stored.size)
        return false;

    uint64_t section = stored.address + offsetof(struct eh_frame_hdr, section) + header.section;
    table->correction = (struct index_entry){ stored.address - table->base, stored.address - section };
    stored.offset += sizeof(header);
    stored.size = header.count * sizeof(struct index_entry);
    if (stored.size > MAX_LOADED_INDEX_BYTES) {
        file_range__copy_if_network_fs(&stored, MAX_SECTION_BYTES);
        table->stored_index = stored;
    } else if ((table->index.items = file_range__load(&stored, stored.size))) {
        table->index.count = table->index.capacity = header.count;
        array__each (item, &table->index)
            *item = corrected(table, *item);
    } else {
        return false;
    }
    if (table->section.range.address != section)
        table->section.range = elf_file__loaded_from(file, section);
    return true;
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const struct index_entry *)left)->start, ((const struct index_entry *)right)->start);
}

static void scan(struct cfi_table *table)
{
    struct cfi_section loaded = table->section;
    if (!(loaded.range.copy = file_range__load(&table->section.range, MAX_SECTION_BYTES)))
        return;

    struct cfi_entry entry = { 0 };
    uint64_t position = 0, scanned = 0;
    do {
        entry.image.size = 0;
        // The linker leaves the FDEs of discarded functions in place, with address zero.
        if (cfi_entry__read(&entry, &loaded, position) && entry.function.start && entry.function.size &&
            entry.function.start - table->base <= UINT32_MAX)
            array__push(&table->index, (struct index_entry){ entry.function.start - table->base, position });
        scanned += entry.image.size;
        position = cfi_section__next(&loaded, position);
    } while (position && table->index.count < MAX_FUNCTIONS && scanned < MAX_SCAN_BYTES);
    cfi_entry__free(&entry);
    file_range__free(&loaded.range);
    if (table->index.count)
        qsort(table->index.items, table->index.count, sizeof(struct index_entry), by_start);
}

static struct cfi_table *finish(struct cfi_table *table)
{
    if (!table->index.count && !table->stored_index.size) {
        cfi_table__free(table);
        return NULL;
    }
    file_range__prefetch(&table->section.range, MAX_SECTION_BYTES);
    return table;
}

struct cfi_table *cfi_table__from_eh_frame(const struct elf_file *file)
{
    struct cfi_table *table = mem_new(struct cfi_table);
    table->base = file->base;
    table->section.range = elf_file__range(file, elf_file__section_named(file, ".eh_frame"));
    if (!use_eh_frame_hdr(table, file))
        scan(table);
    return finish(table);
}

struct cfi_table *cfi_table__from_debug_frame(const struct elf_file *file, uint64_t base)
{
    struct cfi_table *table = mem_new(struct cfi_table);
    table->base = base;
    table->section.is_debug_frame = true;
    table->section.range = elf_file__contents(file, elf_file__section_named(file, ".debug_frame"));
    scan(table);
    return finish(table);
}

void cfi_table__free(struct cfi_table *table)
{
    if (!table)
        return;
    file_range__free(&table->section.range);
    file_range__free(&table->stored_index);
    array__free(&table->index);
    free(table);
}

size_t cfi_table__bytes(const struct cfi_table *table)
{
    if (!table)
        return 0;
    return table->index.capacity * sizeof(struct index_entry) + file_range__bytes(&table->section.range) +
           file_range__bytes(&table->stored_index);
}

// Finds the last index entry that starts at or before `position`.
static bool find_index_entry(const struct cfi_table *table, uint64_t position, struct index_entry *found)
{
    size_t before = UPPER_BOUND_BY_START(table->index.items, table->index.count, position);
    if (before)
        *found = table->index.items[before - 1];
    for (size_t after = table->stored_index.size / sizeof(struct index_entry); before < after;) {
        size_t middle = before + (after - before) / 2;
        struct index_entry item;
        if (!file_range__read(&table->stored_index, middle * sizeof(item), &item, sizeof(item)))
            return false;
        item = corrected(table, item);
        if (item.start > position) {
            after = middle;
        } else {
            *found = item;
            before = middle + 1;
        }
    }
    return before > 0;
}

bool cfi_table__find(const struct cfi_table *table, uint64_t address, struct cfi_entry *entry)
{
    struct index_entry item = { 0 };
    return table && find_index_entry(table, address - table->base, &item) &&
           cfi_entry__read(entry, &table->section, item.position) && span__has(entry->function, address);
}
