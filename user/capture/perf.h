// Wrappers for perf_event_open. Events cover a whole CPU, and BPF decides which processes' samples are kept.
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"

// Opens the event disabled. Returns a descriptor, -ENODEV if the CPU is offline, or another -errno.
int perf_open(const struct perf_event_attr *attributes, int cpu, const char *name, struct error *error);
// The scheduler calls into perf at a context switch only while some task has a per-task event (the static key
// perf_sched_events). Opens a dummy event of that kind, and returns its descriptor or -errno.
int perf_enable_switch_hooks(struct error *error);
