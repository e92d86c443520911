// Reads HotSpot's locks from outside: the offsets that BPF needs, what a blocked thread waits for, and which thread an
// owner stands for. bpf/lock_records.h describes the kinds of lock and their owners.
#pragma once

#include "base/map.h"
#include "hotspot/jvm.h"

#define OWNABLE_CLASS "java/util/concurrent/locks/AbstractOwnableSynchronizer"
#define LOCK_STACK_CAPACITY 8

// Finding the anonymous owner of a monitor reads every thread, and thousands may wait for that monitor. So owners are
// remembered, and searches are counted. Once `count` reaches `limit`, an owner that is not remembered is unknown.
struct owner_search {
    struct map threads_by_monitor; // each is checked before use, so the caller may keep or clear them
    unsigned count, limit;
};

// Each function needs a JVM for which this is true, and makes a transaction of its own (java_heap.h).
bool jvm_locks__are_readable(const struct jvm *jvm);

// Fills in the offsets that `config` still lacks. Some are known only once the JVM has loaded a class or run a thread,
// so call it again until it returns true. The costlier searches are made only with `examine_threads`.
bool jvm_locks__configure(struct jvm *jvm, struct lock_config *config, bool examine_threads);

// The JavaThread* of the thread with these registers, or 0 if it has no Java frames.
uint64_t jvm_locks__java_thread(struct jvm *jvm, uint64_t tls, uint64_t sp);

// Reads what `wait->java_thread` waits for now, into the kind, address, klass and attempt of `wait`, and the lock's
// owner. An anonymous owner is looked for in the threads' lock stacks. Returns false if a GC got in the way.
bool jvm_locks__read_wait(struct jvm *jvm, const struct lock_config *config, struct owner_search *search,
                          struct lock_wait *wait, uint64_t *owner);

// Whether owners of this kind of lock are Java thread ids, which are never reused.
static inline bool lock_config__has_ids(const struct lock_config *config, enum lock_kind kind)
{
    return kind == LOCK_SYNCHRONIZER || (kind == LOCK_MONITOR && config->owner_id);
}

// Gives the owner's thread id in the JVM's PID namespace, or 0 if it has ended or is a virtual thread. This reads every
// thread. Returns false if a GC got in the way.
bool jvm_locks__owner_tid(struct jvm *jvm, bool is_java_id, uint64_t owner, uint32_t *inner_tid);

// The class with this Klass*, or NULL.
const struct type *jvm_locks__class(struct jvm *jvm, uint64_t klass);

// These three make no transaction, and are called within one. Threads are JavaThread*, and 0 if none is found.
bool jvm_locks__is_in_lock_stack(const struct jvm *jvm, uint64_t thread, uint64_t object);
uint64_t jvm_locks__search_lock_stacks(const struct jvm *jvm, uint64_t object);
// Up to JDK 23, a monitor's owner is the address of a JavaThread, or one in its stack.
uint64_t jvm_locks__thread_at_or_around(const struct jvm *jvm, uint64_t address);
