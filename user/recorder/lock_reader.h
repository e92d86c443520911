// Reads the locks of one process, whether a JVM's or pthread mutexes, and turns the addresses and ids that BPF reports
// into classes and threads. It also works out what BPF must know to find those locks.
#pragma once

#include "recorder/source.h"

struct lock_reader;

// Borrows `process`.
struct lock_reader *lock_reader__new(struct process_state *process);
void lock_reader__free(struct lock_reader *reader);

// Call it in each step. `is_prepared` says that weft has finished reading the JVM's tables, if the process has any.
// Returns whether it wants to be called again soon.
bool lock_reader__poll(struct lock_reader *reader, bool is_prepared, uint64_t now_ns);
const struct lock_config *lock_reader__config(const struct lock_reader *reader);

// Fills in a wait of kind LOCK_UNKNOWN, whose thread is blocked with these registers. The kind stays if that cannot be
// done yet.
void lock_reader__classify(struct lock_reader *reader, uint32_t tid, struct lock_wait *wait, uint64_t tls, uint64_t sp);

enum wait_status {
    STATUS_UNREAD,
    STATUS_ENDED,
    STATUS_SAME_LOCK, // nothing shows whether it is still the same wait
    STATUS_SAME_WAIT,
};

// Looks at a wait's thread and lock as they are now. Sets `owner`, and the wait's klass if it has none.
enum wait_status lock_reader__check(struct lock_reader *reader, uint32_t tid, struct lock_wait *wait, uint64_t *owner);

// Each returns NULL if it is unknown.
const struct thread *lock_reader__owner(struct lock_reader *reader, enum lock_kind kind, uint64_t owner);
const struct thread *lock_reader__holder(struct lock_reader *reader, const struct lock_record *record);
const struct type *lock_reader__class(struct lock_reader *reader, uint64_t klass);
