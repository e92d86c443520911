// The per-thread state of lock profiling, and the functions of locks.bpf.c that the scheduler hooks call.
#pragma once

#include "futex.h"
#include "sample_params.h"

extern const volatile bool locks_enabled;

// A thread's latest wait for a lock. It stays here after the thread has resumed, because only the thread's next sleep
// shows whether it got the lock.
struct lock_state {
    struct lock_wait wait;
    __u64 self; // what the lock's owner is when this thread has it
    __u64 resumed_ns;
    __u64 sent_ns; // the time up to which weft knows of the wait; 0 if it knows nothing of it
    __u64 threshold_ns;
    // After two parks in a row on one blocker: the two words that lead to it, and their addresses.
    __u64 thread_root, thread_word, blocker_field, blocker_word;
    __u64 last_address; // of the last lock with an owner that it waited for
    __u32 last_kind;
    __u32 pid, tid;
    bool is_resuming; // it has the CPU again, and lock_resume has not run yet
    bool was_beaten;  // when it resumed, another thread had the lock
    bool is_wanted;   // the wait record that is being sent is to include `wait`
};

static __always_inline const struct target_entry *config_of(struct task_struct *task, __u32 pid)
{
    return pid_config_of(&(struct record){ .pid = pid, .exec_count = task->self_exec_id });
}

// Whether lock_resume must run after a sleep of this length. A short one matters only if it is part of a longer wait.
static __always_inline bool lock_state__needs_resume(const struct lock_state *state, __u64 duration_ns,
                                                     bool is_reported)
{
    enum { SHORT_NS = 1000000 }; // until the threshold is known
    return state->wait.kind != LOCK_NONE && (state->wait.kind >= LOCK_MONITOR || is_reported ||
                                             duration_ns >= (state->threshold_ns ? state->threshold_ns : SHORT_NS));
}

// The current thread is going to sleep, or exiting. Returns whether it may be waiting for a lock.
int lock_block(struct lock_state *state);
// The current thread is waking the thread of `state`.
int lock_wake(struct lock_state *state);
// The current thread has been sampled since `start_ns`, and has not run meanwhile.
int lock_sample(const struct lock_state *state, __u64 start_ns);
// The current thread runs again, after a sleep from `since_ns` to `now_ns`, of which the task scan may have told weft.
// Sets and returns `is_wanted`.
int lock_resume(struct lock_state *state, __u64 since_ns, __u64 now_ns, int is_reported);
