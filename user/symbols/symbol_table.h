// Functions by address, at 12 bytes of memory each. Names stay in the file until they are asked for.
#pragma once

#include "elf/elf_symbols.h"
#include "elf/span.h"

struct symbol_table;

// Reads the table of `type` (SHT_SYMTAB or SHT_DYNSYM) in `file`, which is `program` or its debug file, and borrows
// its descriptor. NULL if that names no code; the other functions accept NULL.
struct symbol_table *symbol_table__new(const struct elf_file *file, uint32_t type, const struct elf_file *program);
void symbol_table__free(struct symbol_table *table);
size_t symbol_table__bytes(const struct symbol_table *table);

// Finds the innermost symbol that covers `address`, and writes its plainest name, still mangled. A symbol without a
// size, as assembly code often has, covers its own address alone.
bool symbol_table__find(const struct symbol_table *table, uint64_t address, struct span *span,
                        char name[MAX_NAME_BYTES]);
