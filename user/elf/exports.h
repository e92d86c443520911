// Looks up a file's exported symbols (.dynsym) by name. The index takes 8 bytes per symbol; names stay in the file.
#pragma once

#include "elf/elf_file.h"

struct exports;

// Borrows the file's descriptor. Returns NULL if the file has no exports; the other functions accept NULL.
struct exports *exports__new(const struct elf_file *file);
void exports__free(struct exports *exports);
size_t exports__bytes(const struct exports *exports);
// Gives the ELF virtual address. Thread-local variables have none, and are not found.
bool exports__find(const struct exports *exports, const char *name, uint64_t *address);
