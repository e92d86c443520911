// Turns BPF's records of one JVM's safepoints into events. It picks the thread that was late and its stack, and writes
// a safepoint that goes on for long in parts, so that a recording of a JVM that hangs shows why.
#pragma once

#include "hotspot/safepoint_layout.h"
#include "model/process_sink.h"
#include "recorder/stop_times.h"

struct safepoint_tracker;

// Borrows `emitter` and `times`, to which it adds each safepoint.
struct safepoint_tracker *safepoint_tracker__new(struct process_sink *emitter, struct stop_times *times,
                                                 const struct safepoint_layout *layout);
void safepoint_tracker__free(struct safepoint_tracker *tracker);

// Adds the record's safepoint to the stop times. Call it as soon as the record comes, ahead of the two calls below,
// which may have to wait for a stack.
void safepoint_tracker__note_time(struct safepoint_tracker *tracker, const struct safepoint_record *record);
// These two take the records in their order. With `emits_pauses`, a collection also gives an EVENT_COLLECTION.
void safepoint_tracker__take(struct safepoint_tracker *tracker, const struct safepoint_record *record,
                             bool emits_pauses);
void safepoint_tracker__take_sample(struct safepoint_tracker *tracker, const struct snapshot *snapshot,
                                    const struct thread *thread, const struct stack *stack);

// Emits the safepoints that `counters` sum up as one event, for a JVM that had them before weft could read it.
void safepoint_tracker__take_earlier(struct safepoint_tracker *tracker, const __u64 counters[SAFEPOINT_COUNTERS],
                                     uint64_t start_ns);
// Emits what has passed of the current safepoint, if that is at least `min_ns`.
void safepoint_tracker__flush(struct safepoint_tracker *tracker, uint64_t now_ns, uint64_t min_ns);
