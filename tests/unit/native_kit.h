// A fixture for the tests of native code: a library cache with its dictionary and loader, queried as the unwinder does.
#pragma once

#include "symbols/library_cache.h"

struct native_kit {
    struct dictionary *dict;
    struct workers *loaders;
    struct library_cache *libraries;
    struct mapped_files *files;
};

struct native_kit native_kit__new(void);
void native_kit__free(struct native_kit *kit);
// Looks up an address, waiting for any load. The result's frame is NULL for LOOKUP_ABSENT.
struct native_pc native_kit__lookup_pc(struct native_kit *kit, const struct target_view *target,
                                       const struct mapping *mapping, uint64_t address);

static inline const char *native_pc__name(struct native_pc native)
{
    return native.frame ? native.frame->method->name->text : "";
}
