// Finds the deadlocks that include an unmounted virtual thread, by following the holders from each sampled thread.
//
// The threads are read one after the other while they run, so a cycle can be an illusion. It counts only once a later
// reading has found it unchanged, and for as long as further readings do. A wait with a timeout is never part of one.
#pragma once

#include "recorder/unmounted_locks.h"

struct unmounted_deadlocks;

// Borrows all arguments.
struct unmounted_deadlocks *unmounted_deadlocks__new(struct process_state *process,
                                                     const struct unmounted_states *states,
                                                     struct holder_search *search);
void unmounted_deadlocks__free(struct unmounted_deadlocks *deadlocks);

// Within a transaction: reads the known cycles again if that is due, and looks for new ones from `holders`, which are
// the java.lang.Threads that sampled threads wait for.
void unmounted_deadlocks__read(struct unmounted_deadlocks *deadlocks, struct jvm *jvm, const picked_objects *holders,
                               const struct snapshot *head);
// Call it if that transaction has succeeded.
void unmounted_deadlocks__commit(struct unmounted_deadlocks *deadlocks, uint64_t now_ns);

// Whether the thread is deadlocked. Its wait is then written in full, and must not be sampled too.
bool unmounted_deadlocks__has(const struct unmounted_deadlocks *deadlocks, uint64_t java_id);
// Emits the waits of the unmounted members, up to the last commit. The lock tracker has those of the other members.
void unmounted_deadlocks__flush(struct unmounted_deadlocks *deadlocks);
