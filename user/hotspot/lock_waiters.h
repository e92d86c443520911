// Reads from the Java heap which lock a java.lang.Thread waits for, and which thread holds it. Unlike hotspot/locks.h,
// this starts from the thread's object, so it also works for a virtual thread that is not mounted. Call these functions
// within a transaction (java_heap.h).
#pragma once

#include "base/map.h"
#include "hotspot/thread_containers.h"
#include "hotspot/virtual_threads.h"

struct awaited_lock {
    enum lock_kind kind; // LOCK_NONE if the thread waits for none
    uint64_t address;    // of the ObjectMonitor or the blocker
    uint64_t object;     // the monitor's object, or the blocker
    bool is_indefinite;  // the wait has no timeout, and the thread has not been woken
    bool is_unmounted;
};

struct awaited_lock awaited_lock_of(struct jvm *jvm, const struct unmounted_states *states, uint64_t thread);

// A monitor names its owner only by id, or not at all, so the thread has to be searched for.
struct holder_search {
    const picked_objects *picked; // virtual threads that are at hand in this transaction
    struct map holders_by_lock;   // of this transaction
    unsigned count;               // searches through all platform threads in this transaction
    // These last, and each entry is checked before use.
    struct map platform_by_id, ids_by_monitor;
};

// Call it after java_heap__begin and java_heap__refresh.
void holder_search__begin(struct holder_search *search, const picked_objects *picked);
void holder_search__free(struct holder_search *search);
// Each returns a java.lang.Thread, or 0 if there is none or it was not found.
uint64_t holder_search__thread(struct holder_search *search, struct jvm *jvm, uint64_t java_id);
uint64_t holder_search__holder(struct holder_search *search, struct jvm *jvm, const struct awaited_lock *lock);

bool is_virtual_thread(struct java_heap *heap, uint64_t thread);
// The thread itself if it is a platform thread, or else its carrier, or 0.
uint64_t platform_thread_of(struct java_heap *heap, uint64_t thread);
