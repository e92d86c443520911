#include "host/container_info.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/map.h"
#include "host/cgroup.h"
#include "host/container.h"

#define MAX_ENTRIES 4096
#define MAX_REFRESHES 64      // after this many, a container is taken to have no name
#define LOOKUPS_PER_REFRESH 8 // each lookup may list a directory, on the main thread

struct cache_entry {
    struct container_info container_info;
    bool complete;
    unsigned refreshes;
};

struct container_cache {
    const char *root;
    const struct cgroup_mounts *mounts;
    struct map entries; // by container id and pod uid
    struct buffer cgroups;
};

struct container_cache *container_cache__new_at(const char *root, const struct cgroup_mounts *mounts)
{
    struct container_cache *containers = mem_new(struct container_cache);
    containers->root = root;
    containers->mounts = mounts;
    return containers;
}

struct container_cache *container_cache__new(void)
{
    return container_cache__new_at("", cgroup_mounts__own());
}

static void clear_cache(struct container_cache *containers)
{
    map__each (slot, &containers->entries)
        free(slot->value);
    map__free(&containers->entries);
}

void container_cache__free(struct container_cache *containers)
{
    if (!containers)
        return;
    clear_cache(containers);
    buffer__free(&containers->cgroups);
    free(containers);
}

// Parses a cgroup name podUID, or kubepods-burstable-podUID.slice with _ for -. A static pod's UID is 32 digits without
// dashes.
static bool take_pod_uid(const char *name, struct container_info *container_info)
{
    const char *uid = strncmp(name, "pod", 3) == 0 ? name + 3 : strstr(name, "-pod") ? strstr(name, "-pod") + 4 : "";
    size_t length = strspn(uid, "0123456789abcdef-_");
    if ((length != 32 && length != 36) || (uid[length] && strcmp(uid + length, ".slice") != 0))
        return false;
    // A container id higher up the path is that of the node itself, as under kind, so it is dropped.
    *container_info = (struct container_info){ 0 };
    for (size_t i = 0; i < length; i++)
        container_info->pod_uid[i] = uid[i] == '_' ? '-' : uid[i];
    return true;
}

// Parses a cgroup name ID, or RUNTIME-ID with or without .scope. conmon's cgroup carries the id too, but conmon runs
// outside the container.
static void take_container_id(const char *name, struct container_info *container_info)
{
    const char *dash = strrchr(name, '-'), *id = dash ? dash + 1 : name;
    if (strspn(id, "0123456789abcdef") == CONTAINER_ID_DIGITS && !strstr(name, "conmon-") &&
        (!id[CONTAINER_ID_DIGITS] || strcmp(id + CONTAINER_ID_DIGITS, ".scope") == 0))
        memcpy(container_info->container_id, id, CONTAINER_ID_DIGITS);
}

// Looks at every component, and expects no prefix such as `kubepods`, which a cgroup namespace may hide. Components are
// separated by colons when the kubelet uses the systemd cgroup driver and containerd does not.
static void take_ids(const char *path, struct container_info *container_info)
{
    char name[NAME_MAX + 1];
    for (size_t length; *path; path += length + (path[length] != '\0')) {
        length = strcspn(path, "/:");
        if (length < 32 || length >= sizeof(name))
            continue;
        *(char *)mempcpy(name, path, length) = '\0';
        if (!take_pod_uid(name, container_info))
            take_container_id(name, container_info);
    }
}

static int ids_known(const struct container_info *container_info)
{
    return (container_info->container_id[0] != '\0') + 2 * (container_info->pod_uid[0] != '\0');
}

static void look_up(struct container_cache *containers, struct cache_entry *entry)
{
    struct container_info *container_info = &entry->container_info;
    container_info->container[0] = '\0';
    entry->complete = container_find_names(containers->root, container_info);
    if (!container_info->container[0])
        snprintf(container_info->container, sizeof(container_info->container), "%.12s", container_info->container_id);
}

// Returns NULL for a process in no container.
static struct cache_entry *find_entry(struct container_cache *containers, char *cgroups,
                                      struct container_info *container_info)
{
    *container_info = (struct container_info){ 0 };
    for (struct membership line; membership__next(&cgroups, &line);) {
        char full[PATH_MAX];
        struct container_info ids = { 0 };
        take_ids(cgroup_mounts__full_path(containers->mounts, &line, full), &ids);
        if (ids_known(&ids) > ids_known(container_info))
            *container_info = ids;
    }
    if (!ids_known(container_info))
        return NULL;

    uint64_t key = XXH3_64bits_withSeed(container_info, sizeof(*container_info), map_multiplier);
    struct cache_entry *entry = map__get(&containers->entries, key);
    if (!entry) {
        if (containers->entries.count >= MAX_ENTRIES)
            clear_cache(containers);
        entry = mem_new(struct cache_entry);
        entry->container_info = *container_info;
        look_up(containers, entry);
        map__put(&containers->entries, key, entry);
    }
    *container_info = entry->container_info;
    return entry;
}

void container_cache__find_in(struct container_cache *containers, char *cgroups, struct container_info *container_info)
{
    find_entry(containers, cgroups, container_info);
}

void container_cache__find(struct container_cache *containers, const struct target *target,
                           struct container_info *container_info)
{
    containers->cgroups.size = 0;
    target__read_proc(target, "cgroup", &containers->cgroups);
    struct cache_entry *entry = find_entry(containers, buffer__text(&containers->cgroups), container_info);
    if (!entry || entry->complete || !container_may_lack_link(container_info))
        return;

    // The mounts are not there yet when the runtime enters the cgroup, but they are at the exec, when weft asks again.
    struct buffer mounts = { 0 };
    target__read_proc(target, "mountinfo", &mounts);
    entry->complete = container_name_from_mounts(buffer__text(&mounts), &entry->container_info);
    *container_info = entry->container_info;
    buffer__free(&mounts);
}

// Exponential backoff: waits 1, 2, 4... refreshes between tries, since a pod's sandbox never gets a name.
static bool is_due(const struct cache_entry *entry)
{
    return (entry->refreshes & (entry->refreshes + 1)) == 0;
}

bool container_cache__refresh(struct container_cache *containers)
{
    bool improved = false;
    size_t lookups = 0;
    map__each (slot, &containers->entries) {
        struct cache_entry *entry = slot->value;
        if (entry->complete || entry->refreshes >= MAX_REFRESHES || (is_due(entry) && lookups == LOOKUPS_PER_REFRESH))
            continue;
        if (is_due(entry)) {
            struct container_info before = entry->container_info;
            look_up(containers, entry);
            lookups++;
            improved |= strcmp(before.container, entry->container_info.container) != 0 ||
                        strcmp(before.pod, entry->container_info.pod) != 0;
        }
        entry->refreshes++;
    }
    return improved;
}
