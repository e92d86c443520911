// What a file exports, by name, at 8 bytes of memory each.
#pragma once

#include "elf/elf_file.h"

struct exports;

// Borrows the file's descriptor. NULL if there are none; the other functions accept NULL.
struct exports *exports__new(const struct elf_file *file);
void exports__free(struct exports *exports);
size_t exports__bytes(const struct exports *exports);
// Gives the address as linked. Thread-local variables have none.
bool exports__find(const struct exports *exports, const char *name, uint64_t *address);
