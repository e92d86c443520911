// Parses /proc/kallsyms into a table of the kernel's code symbols, sorted by address.
#pragma once

#include "elf/span.h"

struct kallsyms;

struct kernel_symbol {
    const char *name;
    const char *module; // NULL in the core kernel
};

// `path` is that of /proc/kallsyms. `modules` is the text of /proc/modules, which gives each module's size. This is
// slow, and safe on any thread. Returns NULL if the file shows no addresses, as under kptr_restrict.
struct kallsyms *kallsyms__read(const char *path, const char *modules);
// The same answer, but quick if it is yes.
bool kallsyms_shows_addresses(const char *path);
// The functions below accept a NULL table.
void kallsyms__free(struct kallsyms *symbols);

// The names in `found` point into the table.
bool kallsyms__find(const struct kallsyms *symbols, uint64_t address, struct kernel_symbol *found);
// Whether the address is in the core kernel, whose symbols never change, rather than in a module or a BPF program.
bool kallsyms__is_core(const struct kallsyms *symbols, uint64_t address);
