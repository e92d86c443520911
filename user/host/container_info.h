// Where a process runs: its cgroups, container and pod.
#pragma once

#include "host/target.h"

// An empty string is "none" or "unknown".
struct container_info {
    char container_id[65];
    char container[256]; // its name, or the first 12 digits of its id
    char pod_uid[40];
    char pod[256];
    char pod_namespace[64];
};

// Finds placements from what is on the node, and remembers what it has looked up.
struct container_cache;
struct cgroup_mounts;

struct container_cache *container_cache__new(void);
// For a node whose files lie under `root`. Borrows both.
struct container_cache *container_cache__new_at(const char *root, const struct cgroup_mounts *mounts);
void container_cache__free(struct container_cache *containers);
void container_cache__find(struct container_cache *containers, const struct target *target,
                           struct container_info *container_info);
// The same from the contents of /proc/PID/cgroup, which it changes.
void container_cache__find_in(struct container_cache *containers, char *cgroups, struct container_info *container_info);

// A container's name may reach the node's files after its first process has started. Call this about once a second:
// true means that some process now has a better placement than it was given.
bool container_cache__refresh(struct container_cache *containers);
