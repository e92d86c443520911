// Turns what BPF reports of one process's lock waits into events. It joins the futex waits that make up one wait for a
// lock, writes a wait that goes on in parts, so that every chunk has its share, and finds deadlocks among those.
#pragma once

#include "recorder/source.h"

struct lock_tracker;

// Borrows `process`.
struct lock_tracker *lock_tracker__new(struct process_state *process);
void lock_tracker__free(struct lock_tracker *tracker);

// Takes every record of the process in time order, before any of them is unwound.
void lock_tracker__take(struct lock_tracker *tracker, const struct record *record);
// Takes a wait record again once it is unwound. `stack` is NULL if it came without a snapshot.
void lock_tracker__take_stack(struct lock_tracker *tracker, const struct wait *record, const struct thread *thread,
                              const struct stack *stack, const struct event_context *context);
// The span of a blocked thread has ended, so its wait has none after `seen_ns`.
void lock_tracker__end_span(struct lock_tracker *tracker, uint32_t tid, uint64_t seen_ns);
// Emits the waits that have ended. See lock_reader__poll for `is_prepared` and the result.
bool lock_tracker__poll(struct lock_tracker *tracker, bool is_prepared, uint64_t now_ns);
// What BPF is to know of the process's locks.
const struct lock_config *lock_tracker__config(const struct lock_tracker *tracker);

// Emits the parts of unfinished waits that are due, or with `end_of_chunk` all of them.
void lock_tracker__flush(struct lock_tracker *tracker, uint64_t now_ns, bool end_of_chunk);
// Flushes, and forgets all waits. Those that BPF reports again count from `now_ns`.
void lock_tracker__reset(struct lock_tracker *tracker, uint64_t now_ns);
