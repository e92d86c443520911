// What BPF and user space share about locks. records.h includes this file.
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

// Whether a process's lock waits are recorded, and where BPF finds what its Java threads wait for. An offset is 0 if it
// is not known, or not yet.
struct lock_config {
    __u64 threshold_ns;  // the least wait to record, at least 1; 0 if locks are not recorded
    __u64 ownable_klass; // the Klass* of AbstractOwnableSynchronizer
    __u32 is_jvm;

    // In a JavaThread.
    __u32 pending_monitor;
    __u32 owner_id;       // from JDK 24, when a monitor's owner is a Java thread id and no longer an address
    __u32 mounted_thread; // the handle of the virtual thread that it runs, or else of its own java.lang.Thread
    __u32 statistics;     // the pointer to its count of contended monitor entries
    __u32 tlab_top;

    __u32 monitor_owner, monitor_object, monitor_object_is_handle; // in an ObjectMonitor
    __u32 first_super;                                             // in a Klass: the superclass just below Object
    __u32 park_blocker, java_id;                                   // in a java.lang.Thread
    __u32 exclusive_owner;                                         // in an AbstractOwnableSynchronizer
    __u32 unused;
};

enum lock_kind {
    LOCK_UNKNOWN, // the thread blocked when BPF could not tell why: before the recording, or during a GC
    LOCK_NONE,
    LOCK_PARK, // a park on an object that cannot have an owner, such as a condition
    // The rest can have an owner.
    LOCK_MONITOR,
    LOCK_SYNCHRONIZER, // a park on an AbstractOwnableSynchronizer, such as that of a ReentrantLock
    LOCK_MUTEX,        // a pthread_mutex_t
};

// An owner is 0 for none, and otherwise depends on the kind of lock:
// - LOCK_MONITOR: up to JDK 23 a JavaThread* or an address in the owner's stack, and later a Java thread id. It is
//   OWNER_ANONYMOUS if only the owner's lock stack says whose the monitor is.
// - LOCK_SYNCHRONIZER: a Java thread id.
// - LOCK_MUTEX: a thread id in the process's own PID namespace.
#define OWNER_ANONYMOUS (~0ULL)

// Drops HotSpot's markers from ObjectMonitor::_owner. 1 is ANONYMOUS_OWNER, and 2 and -1 have marked deflation.
static inline __u64 monitor_owner(__u64 word)
{
    return word == 1 ? OWNER_ANONYMOUS : word == 2 || word == ~0ULL ? 0 : word;
}

// HotSpot's own threads are found in the same way as Java's, but are no JavaThreads. A JavaThread that waits has an
// anchor that points a little way up its stack.
static inline int has_java_frames(__u64 anchor_sp, __u64 sp)
{
    return anchor_sp - sp < (1 << 20);
}

// The start of glibc's pthread_mutex_t, on 64-bit CPUs.
struct glibc_mutex {
    __u32 lock, count, owner, users, kind;
};

static inline __u64 mutex_owner(const struct glibc_mutex *mutex)
{
    return mutex->users ? mutex->owner : 0;
}

// Whether the bytes at a futex look like a mutex. Only the waiter's stack can confirm that they are one.
static inline int may_be_mutex(const struct glibc_mutex *mutex)
{
    enum { MAX_THREADS = 1 << 22, KIND_LIMIT = 1 << 10 };
    return mutex->owner < MAX_THREADS && mutex->users < MAX_THREADS && mutex->kind < KIND_LIMIT;
}

// One wait for a lock, as the program sees it. It can span many futex waits, because a thread that is woken and finds
// the lock taken again goes back to sleep.
struct lock_wait {
    __u64 since_ns; // with the thread id, identifies the wait; 0 if it is that of the one futex wait
    // Of the ObjectMonitor, the blocker or the mutex. The two differ if a GC has moved the blocker.
    __u64 first_address, address;
    __u64 klass;      // of the monitor's object or the blocker; 0 if unknown
    __u64 timeout_ns; // of a park; 0 for none
    __u64 java_thread;
    __u64 attempt; // changes whenever the thread starts to wait anew; see continues_wait in locks.bpf.c
    __u32 kind;    // enum lock_kind
    __u32 is_over; // otherwise the thread may yet go back to sleep
};

// The key and the value of the map of the holds in progress. CPUs race on a value, and the worst outcome is one hold of
// microseconds with the wrong owner.
struct lock_key {
    __u64 address, pid;
};

struct open_hold {
    __u64 since_ns;
    __u64 owner;       // who had the lock at `since_ns`, or was about to take it; 0 while it is being handed over
    __u32 progress_ns; // of short holds, towards the next one that is sent
    __u32 has_owners;  // an owner was seen, so this is no latch or semaphore
};

// A stretch of time in which one thread held a lock that others were waiting for.
struct lock_hold {
    __u64 since_ns;
    __u64 weight_ns; // the time that it stands for, since short holds are sampled; 0 for the moment of a sample
    __u64 address, owner;
    __u32 kind;
    __u16 is_exact;   // the owner had the lock at both ends; otherwise it was seen to have it at only one
    __u16 is_current; // the owner is the record's thread, whose name follows
    char thread_name[16];
};
