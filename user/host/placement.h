// Where a process runs: its cgroups, container and pod.
#pragma once

#include "host/target.h"

// An empty string is "none" or "unknown".
struct placement {
    char container_id[65];
    char container[256]; // its name, or the first 12 digits of its id
    char pod_uid[40];
    char pod[256];
    char pod_namespace[64];
};

// Finds placements from what is on the node, and remembers what it has looked up.
struct placements;
struct cgroup_mounts;

struct placements *placements__new(void);
// For a node whose files lie under `root`. Borrows both.
struct placements *placements__new_at(const char *root, const struct cgroup_mounts *mounts);
void placements__free(struct placements *placements);
void placements__find(struct placements *placements, const struct target *target, struct placement *placement);
// The same from the contents of /proc/PID/cgroup, which it changes.
void placements__find_in(struct placements *placements, char *cgroups, struct placement *placement);

// A container's name may reach the node's files after its first process has started. Call this about once a second:
// true means that some process now has a better placement than it was given.
bool placements__refresh(struct placements *placements);
