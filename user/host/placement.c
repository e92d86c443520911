#include "host/placement.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/map.h"
#include "host/cgroup.h"
#include "host/container.h"

#define MOST_REMEMBERED 4096
#define MOST_REFRESHES 64     // after which a container is taken to have no name
#define LOOKUPS_PER_REFRESH 8 // each may list a folder, on the thread that drains the samples

struct remembered {
    struct placement placement;
    bool settled;
    unsigned refreshes;
};

struct placements {
    const char *root;
    const struct cgroup_mounts *mounts;
    struct map remembered; // by container id and pod uid
    struct buffer cgroups;
};

struct placements *placements__new_at(const char *root, const struct cgroup_mounts *mounts)
{
    struct placements *placements = mem_new(struct placements);
    placements->root = root;
    placements->mounts = mounts;
    return placements;
}

struct placements *placements__new(void)
{
    return placements__new_at("", cgroup_mounts__own());
}

static void forget_all(struct placements *placements)
{
    map__each (slot, &placements->remembered)
        free(slot->value);
    map__free(&placements->remembered);
}

void placements__free(struct placements *placements)
{
    if (!placements)
        return;
    forget_all(placements);
    buffer__free(&placements->cgroups);
    free(placements);
}

// podUID, or kubepods-burstable-podUID.slice with _ for -. A static pod's UID is 32 digits without dashes.
static bool take_pod_uid(const char *name, struct placement *placement)
{
    const char *uid = strncmp(name, "pod", 3) == 0 ? name + 3 : strstr(name, "-pod") ? strstr(name, "-pod") + 4 : "";
    size_t length = strspn(uid, "0123456789abcdef-_");
    if ((length != 32 && length != 36) || (uid[length] && strcmp(uid + length, ".slice") != 0))
        return false;
    // A container above a pod is the node itself, as under kind.
    *placement = (struct placement){ 0 };
    for (size_t i = 0; i < length; i++)
        placement->pod_uid[i] = uid[i] == '_' ? '-' : uid[i];
    return true;
}

// ID, or RUNTIME-ID with or without .scope. conmon watches a container from outside it.
static void take_container_id(const char *name, struct placement *placement)
{
    const char *dash = strrchr(name, '-'), *id = dash ? dash + 1 : name;
    if (strspn(id, "0123456789abcdef") == CONTAINER_ID_DIGITS && !strstr(name, "conmon-") &&
        (!id[CONTAINER_ID_DIGITS] || strcmp(id + CONTAINER_ID_DIGITS, ".scope") == 0))
        memcpy(placement->container_id, id, CONTAINER_ID_DIGITS);
}

// Nothing is anchored on `kubepods` or the like, which a cgroup namespace may hide. Colons part the names where
// containerd without the systemd driver runs under a kubelet with it.
static void take_ids(const char *path, struct placement *placement)
{
    char name[NAME_MAX + 1];
    for (size_t length; *path; path += length + (path[length] != '\0')) {
        length = strcspn(path, "/:");
        if (length < 32 || length >= sizeof(name))
            continue;
        *(char *)mempcpy(name, path, length) = '\0';
        if (!take_pod_uid(name, placement))
            take_container_id(name, placement);
    }
}

static int ids_known(const struct placement *placement)
{
    return (placement->container_id[0] != '\0') + 2 * (placement->pod_uid[0] != '\0');
}

static void look_up(struct placements *placements, struct remembered *entry)
{
    struct placement *placement = &entry->placement;
    placement->container[0] = '\0';
    entry->settled = container_find_names(placements->root, placement);
    if (!placement->container[0])
        snprintf(placement->container, sizeof(placement->container), "%.12s", placement->container_id);
}

void placements__find_in(struct placements *placements, char *cgroups, struct placement *placement)
{
    *placement = (struct placement){ 0 };
    for (struct membership line; membership__next(&cgroups, &line);) {
        char full[PATH_MAX];
        struct placement ids = { 0 };
        take_ids(cgroup_mounts__full_path(placements->mounts, &line, full), &ids);
        if (ids_known(&ids) > ids_known(placement))
            *placement = ids;
    }
    if (!ids_known(placement))
        return;

    uint64_t key = XXH3_64bits_withSeed(placement, sizeof(*placement), map_multiplier);
    struct remembered *entry = map__get(&placements->remembered, key);
    if (!entry) {
        if (placements->remembered.count >= MOST_REMEMBERED)
            forget_all(placements);
        entry = mem_new(struct remembered);
        entry->placement = *placement;
        look_up(placements, entry);
        map__put(&placements->remembered, key, entry);
    }
    *placement = entry->placement;
}

void placements__find(struct placements *placements, const struct target *target, struct placement *placement)
{
    placements->cgroups.size = 0;
    target__read_proc(target, "cgroup", &placements->cgroups);
    placements__find_in(placements, buffer__text(&placements->cgroups), placement);
}

// Waits 1, 2, 4... refreshes between tries, since some containers (a pod's sandbox) never get a name.
static bool is_due(const struct remembered *entry)
{
    return (entry->refreshes & (entry->refreshes + 1)) == 0;
}

bool placements__refresh(struct placements *placements)
{
    bool improved = false;
    size_t lookups = 0;
    map__each (slot, &placements->remembered) {
        struct remembered *entry = slot->value;
        if (entry->settled || entry->refreshes >= MOST_REFRESHES || (is_due(entry) && lookups == LOOKUPS_PER_REFRESH))
            continue;
        if (is_due(entry)) {
            struct placement before = entry->placement;
            look_up(placements, entry);
            lookups++;
            improved |= strcmp(before.container, entry->placement.container) != 0 ||
                        strcmp(before.pod, entry->placement.pod) != 0;
        }
        entry->refreshes++;
    }
    return improved;
}
