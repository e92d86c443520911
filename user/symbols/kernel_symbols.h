// Symbolizes kernel stacks: addresses in the core kernel, in modules and in BPF programs. Results are cached, and the
// symbols are reloaded on a worker when modules change.
#pragma once

#include "base/error.h"
#include "base/workers.h"
#include "bpf/records.h"
#include "model/dictionary.h"

struct kernel_symbols;

// Fails if /proc/kallsyms hides its addresses from weft.
int kernel_symbols_check(struct error *error);

// Has the kernel name an address, as printk's %ps does. `name` returns NULL if it cannot, and may itself be NULL.
struct kernel_namer {
    const char *(*name)(void *context, uint64_t address);
    void *context;
};

// /proc/kallsyms is read, on a worker, only if there is no namer or an address is unknown to it. Free the result only
// after the workers have been drained.
struct kernel_symbols *kernel_symbols__new(struct dictionary *dict, struct workers *loaders, struct kernel_namer namer);
void kernel_symbols__free(struct kernel_symbols *symbols);
bool kernel_symbols__loading(const struct kernel_symbols *symbols);

// Symbolizes a snapshot's kernel stack, innermost first, and returns the number of frames, at most MAX_KERNEL_FRAMES.
// It may add a caller from the link register. It omits weft's own BPF programs (named weft_*) and the tracing code that
// called them, unless an event of `-e` fired inside one. Cached addresses need no allocation.
size_t kernel_symbols__symbolize(struct kernel_symbols *symbols, const struct snapshot *snapshot,
                                 const struct frame **frames);
