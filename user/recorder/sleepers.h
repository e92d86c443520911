// Turns one process's waits into off-CPU and wall-clock events. BPF shows a long wait once, and its end once; in
// between, the account is kept here, so a thread that does not move costs no snapshot and no walk.
#pragma once

#include "bpf/records.h"
#include "capture/sampling.h"
#include "profile/feed.h"

struct sleepers;

// Borrows both. No long wait counts from before `start_ns`.
struct sleepers *sleepers__new(const struct sampling *sampling, struct feed *feed, uint64_t start_ns);
void sleepers__free(struct sleepers *sleepers);

// Takes a thread's waits in their order. `stack` is NULL if the wait came without a snapshot; `waker` may be NULL.
void sleepers__take(struct sleepers *sleepers, const struct wait *wait, const struct thread *thread,
                    const struct thread *waker, const struct stack *stack);
// A sink: gives its stack to the wait that began at the event's time, if that still goes on.
void sleepers__restack(void *context, const struct event *wait);
// Emits the wall-clock samples up to now. With `end_of_chunk`, also the part of each wait that lies in the chunk.
void sleepers__settle(struct sleepers *sleepers, uint64_t now_ns, bool end_of_chunk);
// Settles, and forgets who is asleep. Those that are shown again count from now.
void sleepers__reset(struct sleepers *sleepers, uint64_t now_ns);
