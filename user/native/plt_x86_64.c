// Whatever the linker, an entry jumps through a slot of the global offset table, and a relocation names that slot.
#include "native/plt.h"

#include <string.h>
#include <sys/param.h>

#include "base/array.h"

#define SLOTS_MOST (256 * KIB)
#define RELOCATIONS_MOST (4 * MIB)
#define ENTRY_MOST_BYTES 16
#define TABLE_MOST_BYTES (4 * MIB)

static const char *const table_names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

struct slot {
    uint32_t start;  // its address, from the base
    uint32_t symbol; // an index, or 0 for an IFUNC
    uint32_t resolver;
};

struct plt {
    uint64_t base;
    struct extent tables[COUNT_OF(table_names)], symbols, names;
    size_t entry_sizes[COUNT_OF(table_names)];
    ARRAY(struct slot) slots;
};

static void add_slots(struct plt *plt, struct extent relocations)
{
    Elf64_Rela block[1024];
    relocations.size = MIN(relocations.size, RELOCATIONS_MOST * sizeof(block[0]));
    for (size_t position = 0, size; (size = extent__read_some(&relocations, position, block, sizeof(block)));
         position += size) {
        for (size_t i = 0; i < size / sizeof(block[0]) && plt->slots.count < SLOTS_MOST; i++) {
            uint32_t type = ELF64_R_TYPE(block[i].r_info);
            if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_IRELATIVE)
                array__push(&plt->slots, (struct slot){ .start = block[i].r_offset - plt->base,
                                                        .symbol = ELF64_R_SYM(block[i].r_info),
                                                        .resolver = block[i].r_addend - plt->base });
        }
    }
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const struct slot *)left)->start, ((const struct slot *)right)->start);
}

// Not every linker states the size. A short entry is the jump and two bytes of padding.
static size_t entry_size(const struct extent *table)
{
    uint8_t first[8];
    bool is_short = extent__read(table, 0, first, sizeof(first)) && memcmp(first, "\xff\x25", 2) == 0 &&
                    memcmp(first + 6, "\x66\x90", 2) == 0;
    return is_short ? sizeof(first) : ENTRY_MOST_BYTES;
}

struct plt *plt__new(const struct elf_file *file)
{
    struct plt plt = { .base = file->base };
    add_slots(&plt, elf_file__extent(file, elf_file__section_named(file, ".rela.plt")));
    add_slots(&plt, elf_file__extent(file, elf_file__section_named(file, ".rela.dyn")));
    if (!plt.slots.count)
        return NULL;
    qsort(plt.slots.items, plt.slots.count, sizeof(struct slot), by_start);

    for (size_t i = 0; i < COUNT_OF(table_names); i++) {
        plt.tables[i] = elf_file__extent(file, elf_file__section_named(file, table_names[i]));
        plt.entry_sizes[i] = entry_size(&plt.tables[i]);
        extent__make_ready(&plt.tables[i], TABLE_MOST_BYTES);
    }
    GElf_Shdr symbols = elf_file__section_of_type(file, SHT_DYNSYM);
    plt.symbols = elf_file__extent(file, symbols);
    plt.names = elf_file__extent(file, elf_file__section_at(file, symbols.sh_link));
    extent__make_ready(&plt.symbols, SECTION_MOST_BYTES);
    extent__make_ready(&plt.names, SECTION_MOST_BYTES);
    return mem_copy(&plt, sizeof(plt));
}

void plt__free(struct plt *plt)
{
    if (!plt)
        return;
    for (size_t i = 0; i < COUNT_OF(table_names); i++)
        extent__free(&plt->tables[i]);
    extent__free(&plt->symbols);
    extent__free(&plt->names);
    array__free(&plt->slots);
    free(plt);
}

size_t plt__bytes(const struct plt *plt)
{
    if (!plt)
        return 0;
    size_t bytes =
        plt->slots.capacity * sizeof(struct slot) + extent__bytes(&plt->symbols) + extent__bytes(&plt->names);
    for (size_t i = 0; i < COUNT_OF(table_names); i++)
        bytes += extent__bytes(&plt->tables[i]);
    return bytes;
}

// An entry is [endbr64] [mov $index, %r11d] [bnd] jmp *slot(%rip).
static const struct slot *slot_of(const struct plt *plt, const struct extent *table, struct span entry)
{
    uint8_t code[ENTRY_MOST_BYTES + 1] = { 0 };
    extent__read_some(table, entry.start - table->address, code, entry.size);
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    at += memcmp(code + at, "\x41\xbb", 2) == 0 ? 6 : 0;
    at += code[at] == 0xf2;
    if (memcmp(code + at, "\xff\x25", 2) != 0)
        return NULL;

    int32_t distance;
    memcpy(&distance, code + at + 2, sizeof(distance));
    uint64_t position = entry.start + at + 2 + sizeof(distance) + distance - plt->base;
    size_t before = COUNT_STARTING_BY(plt->slots.items, plt->slots.count, position);
    return before && plt->slots.items[before - 1].start == position ? &plt->slots.items[before - 1] : NULL;
}

bool plt__find(const struct plt *plt, uint64_t address, struct plt_entry *entry, char name[NAME_MOST_BYTES])
{
    for (size_t i = 0; plt && i < COUNT_OF(table_names); i++) {
        const struct extent *table = &plt->tables[i];
        if (!extent__has(table, address))
            continue;
        entry->span = (struct span){ address - (address - table->address) % plt->entry_sizes[i], plt->entry_sizes[i] };
        const struct slot *slot = slot_of(plt, table, entry->span);
        if (!slot)
            return false;
        entry->resolver = slot->symbol ? 0 : plt->base + slot->resolver;
        Elf64_Sym symbol;
        return entry->resolver ||
               (extent__read(&plt->symbols, slot->symbol * sizeof(symbol), &symbol, sizeof(symbol)) &&
                extent__string(&plt->names, symbol.st_name, name, NAME_MOST_BYTES));
    }
    return false;
}
