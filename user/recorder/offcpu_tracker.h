// Turns one process's waits into off-CPU and wall-clock events. BPF shows a long wait once, and its end once; in
// between, the account is kept here, so a thread that does not move costs no snapshot and no walk.
#pragma once

#include "bpf/records.h"
#include "capture/sampling.h"
#include "model/process_sink.h"

struct offcpu_tracker;

// Borrows both. No long wait counts from before `start_ns`.
struct offcpu_tracker *offcpu_tracker__new(const struct sampling *sampling, struct process_sink *emitter,
                                           uint64_t start_ns);
void offcpu_tracker__free(struct offcpu_tracker *tracker);

// Takes a thread's waits in their order. `stack` is NULL if the wait came without a snapshot; `waker` may be NULL.
void offcpu_tracker__take(struct offcpu_tracker *tracker, const struct wait *wait, const struct thread *thread,
                          const struct thread *waker, const struct stack *stack);
// A sink: gives its stack to the wait that began at the event's time, if that still goes on.
void offcpu_tracker__restack(void *context, const struct event *wait);
// Emits the wall-clock samples up to now. With `end_of_chunk`, also the part of each wait that lies in the chunk.
void offcpu_tracker__flush(struct offcpu_tracker *tracker, uint64_t now_ns, bool end_of_chunk);
// Settles, and forgets who is asleep. Those that are shown again count from now.
void offcpu_tracker__reset(struct offcpu_tracker *tracker, uint64_t now_ns);
