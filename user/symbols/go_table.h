// Symbolizes and unwinds Go code with .gopclntab, Go's own table of function names and frame sizes, which survives
// stripping.
#pragma once

#include "elf/elf_file.h"
#include "symbols/library.h"

struct go_table;

// Borrows the file's descriptor. Returns NULL unless Go 1.18 or later built the file; the other functions accept NULL.
struct go_table *go_table__new(const struct elf_file *file);
void go_table__free(struct go_table *table);
size_t go_table__bytes(const struct go_table *table);
// Fills in the function, its name and its unwind rule. Returns false if `address` is not in Go code.
bool go_table__lookup_pc(const struct go_table *table, uint64_t address, struct code_info *info);
