// Which function each entry of a file's procedure linkage tables leads to. No symbol says so.
#pragma once

#include "elf/elf_symbols.h"
#include "elf/span.h"

struct plt;

struct plt_entry {
    struct span span;
    uint64_t resolver; // if not 0, the function is an IFUNC of this file, and has the name of the symbol there
};

// Borrows the file's descriptor. NULL if it has none; the other functions accept NULL.
struct plt *plt__new(const struct elf_file *file);
void plt__free(struct plt *plt);
size_t plt__bytes(const struct plt *plt);
bool plt__find(const struct plt *plt, uint64_t address, struct plt_entry *entry, char name[MAX_NAME_BYTES]);
