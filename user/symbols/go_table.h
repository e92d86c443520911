// Go's own table of function names and frame sizes (.gopclntab), which stripping leaves in place.
#pragma once

#include "elf/elf_file.h"
#include "symbols/library.h"

struct go_table;

// Borrows the file's descriptor. NULL unless Go 1.18 or later made the file; the other functions accept NULL.
struct go_table *go_table__new(const struct elf_file *file);
void go_table__free(struct go_table *table);
size_t go_table__bytes(const struct go_table *table);
// False if `address` is not in Go code.
bool go_table__describe(const struct go_table *table, uint64_t address, struct code_info *info);
