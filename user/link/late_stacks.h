// Samples that wait for the agent to supply their Java frames.
#pragma once

#include "bpf/records.h"
#include "host/target.h"
#include "link/decoder.h"

#define MARKER_BIASED "[safepoint-biased]" // outside the Java frames that the agent took after the sample

struct late_stacks;

// Borrows both.
struct late_stacks *late_stacks__new(struct feed *feed, const struct target_view *target);
// Passes on the samples that still wait, as they are.
void late_stacks__free(struct late_stacks *late);

// Takes over a sample for `sink`. Returns the serial of the question to put to the agent, or 0 if none is needed.
uint32_t late_stacks__add(struct late_stacks *late, const struct event *sample, const struct snapshot *snapshot,
                          struct event_sink sink);
void late_stacks__answer(struct late_stacks *late, const struct java_stack *stack);
// Passes on, as they are, the samples that have waited too long.
void late_stacks__expire(struct late_stacks *late, uint64_t now_ns);
