// Gives the threads of one JVM their Java names and ids, without an agent. The kernel knows only 15 bytes of a name.
//
// BPF copies the name with each snapshot, which also covers threads that are gone a millisecond later. Threads that
// have no such snapshot, such as those that stay blocked or that only wake others, are named from the JVM's list of
// threads.
#pragma once

#include "host/target.h"
#include "hotspot/jvm.h"
#include "model/process_sink.h"

struct thread_names;

// Borrows both arguments.
struct thread_names *thread_names__new(struct target *target, struct process_sink *sink);
void thread_names__free(struct thread_names *names);

// Names the threads that are new in the JVM's list. Returns false if that is still to be done, because a GC was running
// or because it was done too recently. `jvm` may be NULL.
bool thread_names__scan(struct thread_names *names, struct jvm *jvm);

// Returns the thread that a snapshot shows: the mounted virtual thread if there is one, or else `thread` with the name
// that it had then. `snapshot` and `jvm` may be NULL.
const struct thread *thread_names__of(struct thread_names *names, struct jvm *jvm, const struct thread *thread,
                                      const struct snapshot *snapshot);

// Copies the name as valid UTF-8, and returns `into`.
#define THREAD_NAME_CAPACITY (2 * THREAD_NAME_BYTES + 1)
char *sampled_thread__name(const struct sampled_thread *thread, char into[THREAD_NAME_CAPACITY]);
