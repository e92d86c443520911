// The recent history of who held each contended lock of one process. BPF reports every hold that kept a thread waiting,
// but a recording needs only those that overlap a wait which was long enough to be recorded. So holds stay here until
// such a wait asks for them, and each is written once, however many threads waited.
#pragma once

#include "bpf/records.h"
#include "model/process_sink.h"

struct hold {
    uint64_t start_ns, end_ns, weight_ns;
    const struct thread *holder;
    bool is_exact;
};

struct lock_holds;

// Borrows `emitter`.
struct lock_holds *lock_holds__new(struct process_sink *emitter);
void lock_holds__free(struct lock_holds *holds);

// Takes a lock's holds in the order of their ends. Any part that an earlier hold covers is left out.
void lock_holds__add(struct lock_holds *holds, uint64_t address, struct hold hold);
// Emits the holds of the wait's lock that overlap the time. Returns the last holder among them, or NULL.
const struct thread *lock_holds__emit(struct lock_holds *holds, const struct lock_wait *wait, uint64_t from_ns,
                                      uint64_t to_ns);
// Forgets the holds that ended before `time_ns`.
void lock_holds__trim(struct lock_holds *holds, uint64_t time_ns);
