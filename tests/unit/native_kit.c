#include "native_kit.h"

#include <unistd.h>

struct native_kit native_kit__new(void)
{
    struct native_kit kit = { .profile = profile__new(0),
                              .loaders = workers__new("loader", 1, 16, -1),
                              .files = mapped_files__new() };
    kit.libraries = libraries__new(kit.profile, kit.loaders);
    return kit;
}

void native_kit__free(struct native_kit *kit)
{
    workers__free(kit->loaders);
    mapped_files__free(kit->files);
    libraries__free(kit->libraries);
    profile__free(kit->profile);
}

struct native_site native_kit__site(struct native_kit *kit, const struct target_view *target,
                                    const struct mapping *mapping, uint64_t address)
{
    struct native_site site;
    enum lookup lookup;
    while ((lookup = libraries__site(kit->libraries, target, mapping, address, &site)) == LOOKUP_LOADING) {
        if (!workers__pending(kit->loaders))
            usleep(1000);
        workers__drain(kit->loaders);
    }
    return lookup == LOOKUP_FOUND ? site : (struct native_site){ 0 };
}
