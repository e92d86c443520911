// What the tests of user/native/ share: libraries with a profile and a loader, asked as the unwinder asks them.
#pragma once

#include "native/libraries.h"

struct native_kit {
    struct profile *profile;
    struct workers *loaders;
    struct libraries *libraries;
    struct mapped_files *files;
};

struct native_kit native_kit__new(void);
void native_kit__free(struct native_kit *kit);
// Waits for whatever has to be loaded. The frame is NULL for LOOKUP_ABSENT.
struct native_site native_kit__site(struct native_kit *kit, const struct target_view *target,
                                    const struct mapping *mapping, uint64_t address);

static inline const char *native_site__name(struct native_site site)
{
    return site.frame ? site.frame->method->name->text : "";
}
