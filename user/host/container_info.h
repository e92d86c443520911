// Finds a process's container and Kubernetes pod: their ids from its cgroup paths, and their names from the node's
// files (container.h).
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

// Caches the names that have been looked up.
struct container_cache;
struct cgroup_mounts;

struct container_cache *container_cache__new(void);
// Like container_cache__new, for a node whose files are under `root`. Borrows both arguments.
struct container_cache *container_cache__new_at(const char *root, const struct cgroup_mounts *mounts);
void container_cache__free(struct container_cache *containers);
void container_cache__find(struct container_cache *containers, const struct target *target,
                           struct container_info *container_info);
// Like container_cache__find, from the contents of /proc/PID/cgroup. Modifies `cgroups`.
void container_cache__find_in(struct container_cache *containers, char *cgroups, struct container_info *container_info);

// Retries the names that are still missing, since a container's name may reach the node's files after its first process
// has started. Call it about once a second. True means that a name was found, so earlier results are outdated.
bool container_cache__refresh(struct container_cache *containers);
