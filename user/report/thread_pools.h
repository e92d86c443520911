// Groups the threads of each process into pools by name, and divides each pool's time by what its threads did.
#pragma once

#include "base/buffer.h"
#include "report/series.h"
#include "report/thread_times.h"

enum activity {
    ACTIVITY_CPU,
    ACTIVITY_LOCK,
    ACTIVITY_DISK,
    ACTIVITY_NETWORK,
    ACTIVITY_WAIT, // any other wait that is not for work: a sleep, a future, a pool of connections
    ACTIVITY_RUN_QUEUE,
    ACTIVITY_THROTTLED,
    ACTIVITY_STOPPED, // at a safepoint
    ACTIVITY_IDLE,
    ACTIVITY_COUNT,
};

// The time that a pool spent in one activity at one call site, either all in a flush or none of it.
struct pool_site {
    enum activity activity;
    const struct frame *site;
    uint64_t ns;
    // Of the stack with the most time. The reason is its detail frame, or NULL.
    const struct stack *stack;
    const struct frame *reason;
    uint64_t stack_ns;
};

struct thread_pool {
    const struct process *process; // NULL in other tools' recordings
    const char *name;              // "http-nio-8080-exec-*", which --thread takes; a single thread's own name
    size_t threads;                // that have an event; 0 for virtual threads, which are not counted
    bool is_virtual;
    bool has_waits; // the recording shows these threads while they are blocked; if not, only their CPU time is known
    enum event_kind running_kind, blocked_kind; // from which its time is taken
    uint64_t ns[ACTIVITY_COUNT];
    uint64_t carried_cpu_ns; // the part of its CPU time that a pool of virtual threads has too
    uint64_t busy_ns;        // all but ACTIVITY_IDLE
    ARRAY(const struct timed_thread *) members;
    ARRAY(struct pool_site) sites; // the longest first; without idle time
};

typedef ARRAY(struct thread_pool) thread_pool_array;

struct report;

// The pools of a complete report of a format with FORMAT_TABLES, the busiest first. They borrow from the report.
thread_pool_array thread_pools(struct report *report);
void thread_pools__free(thread_pool_array *pools);

// The share of its threads' time in which the pool was not idle, from 0 to 1. It needs `has_waits`.
double thread_pool__busy_share(const struct thread_pool *pool);
// What the threads of a bucket did. Only for a series of CPU time, wall clock or waits.
enum activity bucket__activity(const struct bucket *bucket, const struct series *series);
// "CPU", "locks", "run queue"
const char *activity_name(enum activity activity);
// Appends where the busy time goes: "locks 61%, disk 22%, CPU 9%".
void thread_pool__phrase_activities(const struct thread_pool *pool, struct buffer *out);
// "62%", or "-" if the recording does not show how busy the pool is.
struct quantity thread_pool__format_busy(const struct thread_pool *pool);
// Appends the activities if they are known, and the method with the most time if one stands out.
void thread_pool__phrase_busy_time(const struct thread_pool *pool, struct buffer *out);
