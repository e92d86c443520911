// Control groups, v1 and v2: which ones a process is in, where they are mounted, and what memory they allow.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// One line of /proc/PID/cgroup.
struct membership {
    const char *controllers; // "cpu,cpuacct" or "name=systemd"; empty for v2
    const char *path;        // from the root of weft's cgroup namespace, so it may start with /..
};

// Cuts the next line off `*text`, which it changes. False at the end.
bool membership__next(char **text, struct membership *membership);

struct cgroup_mounts;

// From the contents of /proc/self/mountinfo and /proc/self/cgroup.
struct cgroup_mounts *cgroup_mounts__new(const char *mountinfo, const char *own_cgroups);
void cgroup_mounts__free(struct cgroup_mounts *mounts);
// Weft's own, read once. Safe on any thread.
const struct cgroup_mounts *cgroup_mounts__own(void);

// The mount points in turn, then NULL.
const char *cgroup_mounts__point(const struct cgroup_mounts *mounts, size_t index);
// The path from the hierarchy's true root. A cgroup namespace hides the upper part, which is put back if the host's
// hierarchy is mounted here. Returns `out` or the membership's own path.
const char *cgroup_mounts__full_path(const struct cgroup_mounts *mounts, const struct membership *membership,
                                     char out[PATH_MAX]);
// False if no mount shows the cgroup.
bool cgroup_mounts__dir(const struct cgroup_mounts *mounts, const struct membership *membership, char out[PATH_MAX]);

// The memory accounts that bind a process: those of its own cgroup, or of the ancestor with the lowest limit.
// Holds no descriptor.
struct cgroup_memory;

// From a process's /proc directory. NULL if it has no memory controller that weft can see. The other functions accept
// NULL.
struct cgroup_memory *cgroup_memory__open(int process);
// The same from the contents of /proc/PID/cgroup, which it changes.
struct cgroup_memory *cgroup_memory__find(const struct cgroup_mounts *mounts, char *cgroups);
void cgroup_memory__free(struct cgroup_memory *memory);
// In bytes; 0 for unknown, and for no limit.
void cgroup_memory__read(struct cgroup_memory *memory, uint64_t *used, uint64_t *limit);
// Whether `other` is the cgroup whose limit that is, or lies below it.
bool cgroup_memory__contains(const struct cgroup_memory *memory, const struct cgroup_memory *other);
// What of that use the kernel cannot drop to make room, as it can the page cache. Leaves out BPF's memory.
uint64_t cgroup_memory__pinned(const struct cgroup_memory *memory);
