#include "native_kit.h"

#include <unistd.h>

struct native_kit native_kit__new(void)
{
    struct native_kit kit = { .dict = dictionary__new(0),
                              .loaders = workers__new("loader", 1, 16, -1),
                              .files = mapped_files__new() };
    kit.libraries = library_cache__new(kit.dict, kit.loaders);
    return kit;
}

void native_kit__free(struct native_kit *kit)
{
    workers__free(kit->loaders);
    mapped_files__free(kit->files);
    library_cache__free(kit->libraries);
    dictionary__free(kit->dict);
}

struct native_pc native_kit__lookup_pc(struct native_kit *kit, const struct target_view *target,
                                       const struct mapping *mapping, uint64_t address)
{
    struct native_pc native;
    enum lookup lookup;
    while ((lookup = library_cache__lookup_pc(kit->libraries, target, mapping, address, &native)) == LOOKUP_LOADING) {
        if (!workers__pending(kit->loaders))
            usleep(1000);
        workers__drain(kit->loaders);
    }
    return lookup == LOOKUP_FOUND ? native : (struct native_pc){ 0 };
}
