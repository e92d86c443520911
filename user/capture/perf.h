// Opens perf events that cover a whole CPU. BPF decides whose samples are kept.
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"

// Opens it disabled. Returns a descriptor; -ENODEV for a CPU that is offline; or another -errno.
int perf_open(const struct perf_event_attr *attributes, int cpu, const char *name, struct error *error);
// The scheduler calls into perf at each context switch only while some task has an event of its own (the static key
// perf_sched_events). Returns the descriptor of such an event, which counts nothing, or -errno.
int perf_enable_switch_hooks(struct error *error);
