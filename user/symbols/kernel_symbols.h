// Names for kernel addresses: the kernel itself, its modules and BPF programs.
#pragma once

#include "base/error.h"
#include "base/workers.h"
#include "bpf/records.h"
#include "model/dictionary.h"

struct kernel_symbols;

// Fails if the kernel keeps its addresses from weft.
int kernel_symbols_check(struct error *error);

// Starts reading /proc/kallsyms on a worker. Free it after the workers have been drained.
struct kernel_symbols *kernel_symbols__new(struct dictionary *dict, struct workers *loaders);
void kernel_symbols__free(struct kernel_symbols *symbols);
bool kernel_symbols__loading(const struct kernel_symbols *symbols);

// Names a snapshot's kernel stack, innermost first, and returns how many frames it wrote, up to MAX_KERNEL_FRAMES. It
// may add the caller that the link register shows. It leaves out weft's own programs (named weft_*) and the tracing
// machinery that called them, unless an event of `-e` fired inside one. Known addresses cost no allocation.
size_t kernel_symbols__name(struct kernel_symbols *symbols, const struct snapshot *snapshot,
                            const struct frame **frames);
