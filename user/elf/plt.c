// A PLT entry jumps through a slot of the global offset table (GOT), and that slot's relocation names the function.
#include "elf/plt.h"

#include <sys/param.h>

#include "base/array.h"
#include "elf/arch.h"
#include "elf/plt_code.h"

#define MAX_SLOTS (256 * KIB)
#define MAX_RELOCATIONS (4 * MIB)
#define MAX_PLT_BYTES (4 * MIB)

static const char *const table_names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

struct slot {
    uint32_t start;  // the slot's address, as an offset from `base`
    uint32_t symbol; // an index into .dynsym, or 0 for an IFUNC
    uint32_t resolver;
};

struct plt {
    uint64_t base;
    struct file_range tables[COUNT_OF(table_names)], symbols, names;
    ARRAY(struct slot) slots;
};

static void add_slots(struct plt *plt, struct file_range relocations)
{
    Elf64_Rela block[1024];
    relocations.size = MIN(relocations.size, MAX_RELOCATIONS * sizeof(block[0]));
    for (size_t position = 0, size; (size = file_range__read_some(&relocations, position, block, sizeof(block)));
         position += size) {
        for (size_t i = 0; i < size / sizeof(block[0]) && plt->slots.count < MAX_SLOTS; i++) {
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
    add_slots(&plt, elf_file__range(file, elf_file__section_named(file, ".rela.plt")));
    add_slots(&plt, elf_file__range(file, elf_file__section_named(file, ".rela.dyn")));
    if (!plt.slots.count)
        return NULL;
    qsort(plt.slots.items, plt.slots.count, sizeof(struct slot), by_start);

    for (size_t i = 0; i < COUNT_OF(table_names); i++) {
        plt.tables[i] = elf_file__range(file, elf_file__section_named(file, table_names[i]));
        file_range__prefetch(&plt.tables[i], MAX_PLT_BYTES);
    }
    GElf_Shdr symbols = elf_file__section_of_type(file, SHT_DYNSYM);
    plt.symbols = elf_file__range(file, symbols);
    plt.names = elf_file__range(file, elf_file__section_at(file, symbols.sh_link));
    file_range__prefetch(&plt.symbols, MAX_SECTION_BYTES);
    file_range__prefetch(&plt.names, MAX_SECTION_BYTES);
    return mem_copy(&plt, sizeof(plt));
}

void plt__free(struct plt *plt)
{
    if (!plt)
        return;
    for (size_t i = 0; i < COUNT_OF(table_names); i++)
        file_range__free(&plt->tables[i]);
    file_range__free(&plt->symbols);
    file_range__free(&plt->names);
    array__free(&plt->slots);
    free(plt);
}

size_t plt__bytes(const struct plt *plt)
{
    if (!plt)
        return 0;
    size_t bytes =
        plt->slots.capacity * sizeof(struct slot) + file_range__bytes(&plt->symbols) + file_range__bytes(&plt->names);
    for (size_t i = 0; i < COUNT_OF(table_names); i++)
        bytes += file_range__bytes(&plt->tables[i]);
    return bytes;
}

static const struct slot *slot_at(const struct plt *plt, uint64_t address)
{
    uint64_t position = address - plt->base;
    size_t before = UPPER_BOUND_BY_START(plt->slots.items, plt->slots.count, position);
    return before && plt->slots.items[before - 1].start == position ? &plt->slots.items[before - 1] : NULL;
}

bool plt__find(const struct plt *plt, uint64_t address, struct plt_entry *entry, char name[MAX_NAME_BYTES])
{
    for (size_t i = 0; plt && i < COUNT_OF(table_names); i++) {
        const struct file_range *table = &plt->tables[i];
        if (!file_range__has(table, address))
            continue;
        const struct slot *slot = slot_at(plt, plt_slot_at(table, address, &entry->span));
        if (!slot)
            return false;
        entry->resolver = slot->symbol ? 0 : plt->base + slot->resolver;
        Elf64_Sym symbol;
        return entry->resolver ||
               (file_range__read(&plt->symbols, slot->symbol * sizeof(symbol), &symbol, sizeof(symbol)) &&
                file_range__string(&plt->names, symbol.st_name, name, MAX_NAME_BYTES));
    }
    return false;
}
