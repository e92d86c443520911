// The code symbols of /proc/kallsyms, by address.
#pragma once

#include "elf/span.h"

struct kallsyms;

struct kernel_symbol {
    const char *name;
    const char *module; // NULL in the kernel proper
};

// Takes the path of /proc/kallsyms, and the text of /proc/modules, which says where each module ends.
// Slow, and safe on any thread. NULL if it has no addresses, as when they are hidden.
struct kallsyms *kallsyms__read(const char *path, const char *modules);
// The others accept NULL.
void kallsyms__free(struct kallsyms *symbols);

// The names are borrowed.
bool kallsyms__find(const struct kallsyms *symbols, uint64_t address, struct kernel_symbol *found);
// Whether an address is in the kernel proper, whose code never changes.
bool kallsyms__is_core(const struct kallsyms *symbols, uint64_t address);
