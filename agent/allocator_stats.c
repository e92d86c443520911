#include "agent/allocator_stats.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

static struct {
    bool is_known;
    int (*jemalloc)(const char *name, void *old, size_t *old_size, void *new, size_t new_size);
    int (*tcmalloc)(const char *name, size_t *value);
} allocator;

// A library may have such a function although another one provides malloc.
static void *function_of_allocator(const char *name)
{
    Dl_info of_malloc, of_function;
    void *function = dlsym(RTLD_DEFAULT, name);
    return function && dladdr(dlsym(RTLD_DEFAULT, "malloc"), &of_malloc) && dladdr(function, &of_function) &&
                   of_malloc.dli_fbase == of_function.dli_fbase
               ? function
               : NULL;
}

static uint64_t ask(const char *name)
{
    size_t value = 0, size = sizeof(value);
    if (allocator.jemalloc)
        allocator.jemalloc(name, &value, &size, NULL, 0);
    else
        allocator.tcmalloc(name, &value);
    return value;
}

static struct allocator_stats from_total(uint64_t total, uint64_t used)
{
    return (struct allocator_stats){ used, total > used ? total - used : 0 };
}

struct allocator_stats allocator_stats__read(void)
{
    if (!allocator.is_known) {
        allocator.jemalloc = function_of_allocator("mallctl");
        allocator.tcmalloc = function_of_allocator("MallocExtension_GetNumericProperty");
        allocator.is_known = true;
    }
    if (allocator.jemalloc) {
        uint64_t epoch = 1; // writing it refreshes the statistics
        allocator.jemalloc("epoch", NULL, NULL, &epoch, sizeof(epoch));
        return from_total(ask("stats.resident"), ask("stats.allocated") + ask("stats.metadata"));
    }
    if (allocator.tcmalloc)
        return from_total(ask("generic.heap_size") - ask("tcmalloc.pageheap_unmapped_bytes"),
                          ask("generic.current_allocated_bytes"));
    return (struct allocator_stats){ 0 };
}
