// Iterates over .symtab or .dynsym in file order, reading a block at a time.
#pragma once

#include "elf/elf_file.h"

#define MAX_NAME_BYTES 4096

struct elf_symbols {
    struct file_range entries, names;

    size_t next;
    Elf64_Sym block[512];
};

// `type` is SHT_SYMTAB or SHT_DYNSYM. A missing table is treated as empty.
void elf_symbols__start(struct elf_symbols *symbols, const struct elf_file *file, uint32_t type);
// Returns the next symbol that the file defines, or NULL. That symbol's index is `next` minus one.
const Elf64_Sym *elf_symbols__next(struct elf_symbols *symbols);
