// Allocation samples on JDK 8, which come from uprobes and not from the agent: see bpf/tlabs.bpf.c. The sampler unwinds
// them like its other snapshots.
#pragma once

#include "recorder/source.h"

// Whether the process's allocations are left to these probes. That is known as soon as it has mapped libjvm.
bool tlab_source_serves(const struct process_state *process);
// Makes an EVENT_ALLOCATION of `event`, which has the time, thread and whole stack of a RECORD_ALLOCATION.
void tlab_source_describe(struct process_sink *emitter, struct jvm *jvm, const struct snapshot *snapshot,
                          struct event *event);
