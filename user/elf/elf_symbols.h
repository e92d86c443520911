// Goes through .symtab or .dynsym as the file has it, a block at a time.
#pragma once

#include "elf/elf_file.h"

#define MAX_NAME_BYTES 4096

struct elf_symbols {
    struct file_range entries, names;

    size_t next;
    Elf64_Sym block[512];
};

// `type` is SHT_SYMTAB or SHT_DYNSYM. A table that is absent has no symbols.
void elf_symbols__start(struct elf_symbols *symbols, const struct elf_file *file, uint32_t type);
// The next symbol that the file defines, or NULL. Its index is one less than `next`.
const Elf64_Sym *elf_symbols__next(struct elf_symbols *symbols);
