// Symbolizes entries of the procedure linkage table (PLT), which have no symbols, by the function that each jumps to.
#pragma once

#include "elf/elf_symbols.h"
#include "elf/span.h"

struct plt;

struct plt_entry {
    struct span span;
    uint64_t resolver; // for an IFUNC of this file, its resolver's address, whose symbol gives the name; else 0
};

// Borrows the file's descriptor. Returns NULL if the file has no GOT relocations; the other functions accept NULL.
struct plt *plt__new(const struct elf_file *file);
void plt__free(struct plt *plt);
size_t plt__bytes(const struct plt *plt);
bool plt__find(const struct plt *plt, uint64_t address, struct plt_entry *entry, char name[MAX_NAME_BYTES]);
