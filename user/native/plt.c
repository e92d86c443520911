// An entry jumps through a slot of the global offset table, and a relocation names that slot.
#include "native/plt.h"

#include <sys/param.h>

#include "base/array.h"
#include "native/machine.h"
#include "native/plt_code.h"

#define SLOTS_MOST (256 * KIB)
#define RELOCATIONS_MOST (4 * MIB)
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
            if (type == MACHINE_JUMP_SLOT || type == MACHINE_GLOB_DAT || type == MACHINE_IRELATIVE)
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

static const struct slot *slot_at(const struct plt *plt, uint64_t address)
{
    uint64_t position = address - plt->base;
    size_t before = COUNT_STARTING_BY(plt->slots.items, plt->slots.count, position);
    return before && plt->slots.items[before - 1].start == position ? &plt->slots.items[before - 1] : NULL;
}

bool plt__find(const struct plt *plt, uint64_t address, struct plt_entry *entry, char name[NAME_MOST_BYTES])
{
    for (size_t i = 0; plt && i < COUNT_OF(table_names); i++) {
        const struct extent *table = &plt->tables[i];
        if (!extent__has(table, address))
            continue;
        const struct slot *slot = slot_at(plt, plt_slot_at(table, address, &entry->span));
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
