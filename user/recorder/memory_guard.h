// Keeps weft within its cgroup's memory limit. At the limit the OOM killer strikes without warning, and in a cgroup
// that weft shares with its target it kills the larger process, which is the target.
#pragma once

#include "base/error.h"
#include "capture/sampling.h"
#include "host/cgroup.h"

struct memory_guard;

struct memory_guard *memory_guard__new(void);
void memory_guard__free(struct memory_guard *guard);

// Makes the rings small enough, unless their size was given. Fails if weft would still not fit.
int memory_guard__fit(struct memory_guard *guard, struct sampling *sampling, struct error *error);
// Reads the cgroup's use again if that is due, and returns whether it did. Cheap enough for every step.
bool memory_guard__update(struct memory_guard *guard, uint64_t now_ns);
// Fails once only enough is left to finish the recording.
int memory_guard__check(const struct memory_guard *guard, struct error *error);

// How many bytes each part of weft that can grow may take, as a share of what the cgroup has left.
// Without a limit, each figure is far above its usual bound.
struct memory_budget {
    size_t tables, backlog, unwritten;
    bool is_short; // caches should be dropped as soon as they are out of use
};

// `used` is what those parts take now.
struct memory_budget memory_guard__budget(const struct memory_guard *guard, size_t used);

bool memory_guard__has_limit(const struct memory_guard *guard);
// Whether a process in that cgroup counts against the same limit.
bool memory_guard__is_shared_with(const struct memory_guard *guard, const struct cgroup_memory *cgroup);
// A target that shares the limit can outgrow it between two checks, and then the kernel should kill weft. Otherwise
// weft is no likelier to be killed than it was at its start: a host that runs out of memory is what it is there to
// record.
void memory_guard__offer_to_die_first(struct memory_guard *guard, bool offer);
