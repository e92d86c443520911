// Names for kernel addresses: the kernel itself, its modules and BPF programs.
#pragma once

#include "base/error.h"
#include "base/workers.h"
#include "profile/profile.h"

struct kernel_symbols;

// Fails if the kernel keeps its addresses from weft.
int kernel_symbols_check(struct error *error);

// Starts reading /proc/kallsyms on a worker. Free it after the workers have been drained.
struct kernel_symbols *kernel_symbols__new(struct profile *profile, struct workers *loaders);
void kernel_symbols__free(struct kernel_symbols *symbols);
bool kernel_symbols__loading(const struct kernel_symbols *symbols);

// Names a kernel stack, innermost first, and returns how many frames it wrote. It leaves out weft's own programs (named
// weft_*) and the tracing machinery that called them, and may add the caller that `link`, a snapshot's, shows, up to
// KERNEL_FRAMES_MOST. Known addresses cost no allocation.
size_t kernel_symbols__name(struct kernel_symbols *symbols, const uint64_t *addresses, size_t depth, uint64_t link,
                            const struct frame **frames);
