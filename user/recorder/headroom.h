// Keeps weft within its cgroup's memory limit. Past it the kernel kills without a word, and where the cgroup is shared
// it kills the largest process, which is the target.
#pragma once

#include "base/error.h"
#include "capture/sampling.h"
#include "host/cgroup.h"

struct headroom;

struct headroom *headroom__new(void);
void headroom__free(struct headroom *headroom);

// Makes the rings small enough, unless their size was given. Fails if weft would still not fit.
int headroom__fit(struct headroom *headroom, struct sampling *sampling, struct error *error);
// Looks at the cgroup again if that is due, and returns whether it did. Cheap enough for every step.
bool headroom__update(struct headroom *headroom, uint64_t now_ns);
// Fails once only enough is left to finish the recording.
int headroom__check(const struct headroom *headroom, struct error *error);

// What may grow is given a part of what is left. Without a limit, each figure is far above its usual bound.
struct memory_budget {
    size_t tables, backlog, unwritten;
    bool is_short; // caches should be dropped as soon as they are out of use
};

// `used` is what those parts take now.
struct memory_budget headroom__budget(const struct headroom *headroom, size_t used);

bool headroom__has_limit(const struct headroom *headroom);
// Whether a process in that cgroup counts against the same limit.
bool headroom__is_shared_with(const struct headroom *headroom, const struct cgroup_memory *cgroup);
// A target that shares the limit can outgrow it between two checks, and then the kernel should kill weft. Otherwise
// weft is no likelier to be killed than it was at its start: a host that runs out of memory is what it is there to
// record.
void headroom__offer_to_die_first(struct headroom *headroom, bool offer);
