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

struct placements *placements__new(void);
void placements__free(struct placements *placements);
void placements__find(struct placements *placements, const struct target *target, struct placement *placement);
