// An ELF symbol table, indexed by address to symbolize code. It takes 12 bytes per function, because names stay in the
// file until they are needed.
#pragma once

#include "elf/elf_symbols.h"
#include "elf/span.h"

struct symbol_table;

// Reads the table of `type` (SHT_SYMTAB or SHT_DYNSYM) in `file`, which is `program` or its debug file, and borrows
// that file's descriptor. Returns NULL if the table has no code symbols; the other functions accept NULL.
struct symbol_table *symbol_table__new(const struct elf_file *file, uint32_t type, const struct elf_file *program);
void symbol_table__free(struct symbol_table *table);
size_t symbol_table__bytes(const struct symbol_table *table);

// Finds the innermost symbol that covers `address`, and writes its most readable alias, still mangled. A symbol of size
// 0, as is common in assembly code, covers only its own address.
bool symbol_table__find(const struct symbol_table *table, uint64_t address, struct span *span,
                        char name[MAX_NAME_BYTES]);
