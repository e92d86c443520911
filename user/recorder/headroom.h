// Keeps weft within its cgroup's memory limit. Past it the kernel kills without a word, and where the cgroup is shared
// it kills the largest process, which is the target.
#pragma once

#include "base/error.h"
#include "capture/sampling.h"

struct headroom;

struct headroom *headroom__new(void);
void headroom__free(struct headroom *headroom);

// Makes the rings small enough, unless their size was given. Fails if weft would still not fit.
int headroom__fit(struct headroom *headroom, struct sampling *sampling, struct error *error);
// Fails once only enough is left to finish the recording. Cheap enough for every step.
int headroom__check(struct headroom *headroom, uint64_t now_ns, struct error *error);
