// Finds pinning: the waits in which a virtual thread blocks its carrier, where it would normally give the carrier to
// another. BPF sees such a wait like any other, as the carrier's, and the stack tells why the thread could not unmount.
#pragma once

#include "recorder/source.h"

struct pin_tracker;

// Borrows `process`.
struct pin_tracker *pin_tracker__new(struct process_state *process);
void pin_tracker__free(struct pin_tracker *tracker);

// Takes each wait of the process. `stack` may be NULL, and `locking_frame` is as in `struct walk`.
void pin_tracker__take(struct pin_tracker *tracker, const struct wait *wait, const struct thread *thread,
                       const struct stack *stack, const struct event_context *context, size_t locking_frame);
// Emits the part so far of waits that go on: of all at the end of a chunk, and otherwise of those that have been long.
void pin_tracker__flush(struct pin_tracker *tracker, uint64_t now_ns, bool end_of_chunk);
// Flushes and forgets the waits that go on, because their ends were lost or the process has ended.
void pin_tracker__reset(struct pin_tracker *tracker, uint64_t now_ns);
