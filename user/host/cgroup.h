// Reads cgroups, v1 and v2: which ones a process is in, where they are mounted, and their memory use and limits.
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

// Parses the next line of `*text`, which it modifies and advances. Returns false at the end.
bool membership__next(char **text, struct membership *membership);

struct cgroup_mounts;

// Parses the contents of /proc/self/mountinfo and /proc/self/cgroup.
struct cgroup_mounts *cgroup_mounts__new(const char *mountinfo, const char *own_cgroups);
void cgroup_mounts__free(struct cgroup_mounts *mounts);
// Returns the mounts that weft itself sees, which are read once. Safe on any thread.
const struct cgroup_mounts *cgroup_mounts__own(void);

// Returns the mount point at `index`, or NULL past the last.
const char *cgroup_mounts__point(const struct cgroup_mounts *mounts, size_t index);
// Returns the cgroup's path from the hierarchy's real root. A cgroup namespace hides the upper part, which is restored
// if the host's hierarchy is mounted here. The result is `out` or the membership's own path.
const char *cgroup_mounts__full_path(const struct cgroup_mounts *mounts, const struct membership *membership,
                                     char out[PATH_MAX]);
// Writes the cgroup's directory to `out`. Returns false if no mount contains the cgroup.
bool cgroup_mounts__dir(const struct cgroup_mounts *mounts, const struct membership *membership, char out[PATH_MAX]);

// The memory cgroup that limits a process: its own, or the ancestor with the lowest limit. Holds no descriptor.
struct cgroup_memory;

// `process` is a /proc/PID directory. Returns NULL if the process has no memory controller that weft can see. The
// functions below accept NULL.
struct cgroup_memory *cgroup_memory__open(int process);
// Like cgroup_memory__open, from the contents of /proc/PID/cgroup. Modifies `cgroups`.
struct cgroup_memory *cgroup_memory__find(const struct cgroup_mounts *mounts, char *cgroups);
void cgroup_memory__free(struct cgroup_memory *memory);
// Both are in bytes. 0 means unknown, or no limit.
void cgroup_memory__read(struct cgroup_memory *memory, uint64_t *used, uint64_t *limit);
// Returns whether `other` is the limiting cgroup of `memory`, or a descendant of it.
bool cgroup_memory__contains(const struct cgroup_memory *memory, const struct cgroup_memory *other);
// Returns the memory that the kernel cannot simply drop as it can the page cache. BPF's memory is not included.
uint64_t cgroup_memory__pinned(const struct cgroup_memory *memory);
