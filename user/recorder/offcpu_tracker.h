// Turns one process's waits into off-CPU and wall-clock events. BPF reports a long wait twice only: while it
// goes on, with its stack, and when it ends. This table of blocked threads emits the events in between, so a thread
// that stays blocked costs no further stack copy and no unwinding.
#pragma once

#include "bpf/records.h"
#include "capture/sampling.h"
#include "model/process_sink.h"
#include "recorder/stop_times.h"

struct offcpu_tracker;

// The span that a blocked thread had when it was last read.
struct blocked_span {
    uint32_t tid;
    uint64_t tls, span_id;
    uint64_t seen_ns; // when the thread was last taken to be blocked in it
};

typedef bool span_test(void *context, const struct blocked_span *span);

// Borrows both. No long wait counts from before `start_ns`.
struct offcpu_tracker *offcpu_tracker__new(const struct sampling *sampling, struct process_sink *emitter,
                                           uint64_t start_ns);
void offcpu_tracker__free(struct offcpu_tracker *tracker);
// Borrows `times`. Waits that they explain get the state THREAD_STOPPED.
void offcpu_tracker__use_stop_times(struct offcpu_tracker *tracker, const struct stop_times *times);

// Takes a thread's waits in their order. `stack` is NULL if the wait came without a snapshot; `waker` may be NULL.
void offcpu_tracker__take(struct offcpu_tracker *tracker, const struct wait *wait, const struct thread *thread,
                          const struct thread *waker, const struct stack *stack, const struct event_context *context);
// An event_sink for stacks that the agent supplies late. Gives the event's stack to the wait that began at the event's
// time, if that wait still goes on.
void offcpu_tracker__restack(void *context, const struct event *wait);
// Another thread can end a blocked thread's span. From the last time that the span was seen, the wait then has none.
void offcpu_tracker__check_spans(struct offcpu_tracker *tracker, span_test *has_ended, void *context, uint64_t now_ns);
// Emits the wall-clock samples up to now. With `end_of_chunk`, also the part of each wait that lies in the chunk.
void offcpu_tracker__flush(struct offcpu_tracker *tracker, uint64_t now_ns, bool end_of_chunk);
// Flushes, and forgets which threads are blocked. The waits that BPF reports again count from `now_ns`.
void offcpu_tracker__reset(struct offcpu_tracker *tracker, uint64_t now_ns);
