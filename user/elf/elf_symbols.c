#include "elf/elf_symbols.h"

#include <sys/param.h>

#define MAX_SYMBOLS (8 * MIB)

void elf_symbols__start(struct elf_symbols *symbols, const struct elf_file *file, uint32_t type)
{
    GElf_Shdr section = elf_file__section_of_type(file, type);
    symbols->entries = elf_file__range(file, section);
    symbols->entries.size = MIN(symbols->entries.size / sizeof(Elf64_Sym), MAX_SYMBOLS) * sizeof(Elf64_Sym);
    symbols->names = elf_file__range(file, elf_file__section_at(file, section.sh_link));
    symbols->next = 0;
}

const Elf64_Sym *elf_symbols__next(struct elf_symbols *symbols)
{
    while (symbols->next < symbols->entries.size / sizeof(Elf64_Sym)) {
        size_t in_block = symbols->next % COUNT_OF(symbols->block);
        if (!in_block && !file_range__read_some(&symbols->entries, symbols->next * sizeof(Elf64_Sym), symbols->block,
                                                sizeof(symbols->block)))
            break;
        symbols->next++;
        const Elf64_Sym *symbol = &symbols->block[in_block];
        if (symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS && symbol->st_name)
            return symbol;
    }
    return NULL;
}
