#include "native/cfi_table.h"

#include <dwarf.h>

#include "base/array.h"

#define MAX_FUNCTIONS (2 * MIB)
#define MAX_SCAN_BYTES (256 * MIB) // a bound on the work, since many FDEs can share one huge CIE

struct row {
    uint32_t start;    // the function's offset from `base`
    uint32_t position; // the FDE's offset in its section
};

struct cfi_table {
    struct cfi_section section;
    uint64_t base;
    ARRAY(struct row) rows;
    // A large file has no index in memory. Its .eh_frame_hdr table is searched in the file instead, and `correction`
    // converts each of that table's entries to the form above.
    struct file_range stored_rows;
    struct row correction;
};

// The .eh_frame_hdr header as every linker writes it. Sorted pairs of a function and its FDE follow, both relative to
// the header's start.
struct linker_index {
    uint8_t version, section_encoding, count_encoding, pair_encoding;
    int32_t section;
    uint32_t count;
};

static struct row corrected(const struct cfi_table *table, struct row stored)
{
    return (struct row){ stored.start + table->correction.start, stored.position + table->correction.position };
}

static bool take_linker_index(struct cfi_table *table, const struct elf_file *file)
{
    struct file_range stored = elf_file__segment_of_type(file, PT_GNU_EH_FRAME);
    struct linker_index index;
    if (!file_range__read(&stored, 0, &index, sizeof(index)) || index.version != 1 ||
        index.section_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) || index.count_encoding != DW_EH_PE_udata4 ||
        index.pair_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) || index.count > MAX_FUNCTIONS ||
        index.count * sizeof(struct row) > stored.size)
        return false;

    uint64_t section = stored.address + offsetof(struct linker_index, section) + index.section;
    table->correction = (struct row){ stored.address - table->base, stored.address - section };
    stored.offset += sizeof(index);
    stored.size = index.count * sizeof(struct row);
    if (stored.size > MAX_LOADED_INDEX_BYTES) {
        file_range__make_safe(&stored, MAX_SECTION_BYTES);
        table->stored_rows = stored;
    } else if ((table->rows.items = file_range__load(&stored, stored.size))) {
        table->rows.count = table->rows.capacity = index.count;
        array__each (row, &table->rows)
            *row = corrected(table, *row);
    } else {
        return false;
    }
    if (table->section.range.address != section)
        table->section.range = elf_file__loaded_from(file, section);
    return true;
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const struct row *)left)->start, ((const struct row *)right)->start);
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
            array__push(&table->rows, (struct row){ entry.function.start - table->base, position });
        scanned += entry.image.size;
        position = cfi_section__next(&loaded, position);
    } while (position && table->rows.count < MAX_FUNCTIONS && scanned < MAX_SCAN_BYTES);
    cfi_entry__free(&entry);
    file_range__free(&loaded.range);
    if (table->rows.count)
        qsort(table->rows.items, table->rows.count, sizeof(struct row), by_start);
}

static struct cfi_table *finish(struct cfi_table *table)
{
    if (!table->rows.count && !table->stored_rows.size) {
        cfi_table__free(table);
        return NULL;
    }
    file_range__make_ready(&table->section.range, MAX_SECTION_BYTES);
    return table;
}

struct cfi_table *cfi_table__from_eh_frame(const struct elf_file *file)
{
    struct cfi_table *table = mem_new(struct cfi_table);
    table->base = file->base;
    table->section.range = elf_file__range(file, elf_file__section_named(file, ".eh_frame"));
    if (!take_linker_index(table, file))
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
    file_range__free(&table->stored_rows);
    array__free(&table->rows);
    free(table);
}

size_t cfi_table__bytes(const struct cfi_table *table)
{
    if (!table)
        return 0;
    return table->rows.capacity * sizeof(struct row) + file_range__bytes(&table->section.range) +
           file_range__bytes(&table->stored_rows);
}

// Finds the last index entry that starts at or before `position`.
static bool find_row(const struct cfi_table *table, uint64_t position, struct row *found)
{
    size_t before = COUNT_STARTING_BY(table->rows.items, table->rows.count, position);
    if (before)
        *found = table->rows.items[before - 1];
    for (size_t after = table->stored_rows.size / sizeof(struct row); before < after;) {
        size_t middle = before + (after - before) / 2;
        struct row row;
        if (!file_range__read(&table->stored_rows, middle * sizeof(row), &row, sizeof(row)))
            return false;
        row = corrected(table, row);
        if (row.start > position) {
            after = middle;
        } else {
            *found = row;
            before = middle + 1;
        }
    }
    return before > 0;
}

bool cfi_table__find(const struct cfi_table *table, uint64_t address, struct cfi_entry *entry)
{
    struct row row = { 0 };
    return table && find_row(table, address - table->base, &row) &&
           cfi_entry__read(entry, &table->section, row.position) && span__has(entry->function, address);
}
