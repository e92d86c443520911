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
    __u32 pid, tid;
    bool is_resuming; // it has the CPU again, and lock_resume has not run yet
    bool was_beaten;  // when it resumed, another thread had the lock
    bool is_wanted;   // the wait record that is being sent is to include `wait`
};

static __always_inline const struct target_entry *config_of(struct task_struct *task, __u32 pid)
{
    return pid_config_of(&(struct record){ .pid = pid, .exec_count = task->self_exec_id });
}

// The current thread is going to sleep, or exiting. Returns whether it may be waiting for a lock.
int lock_block(struct lock_state *state);
// The current thread is waking the thread of `state`.
int lock_wake(struct lock_state *state);
// The current thread runs again, after a sleep from `since_ns` to `now_ns`, of which the task scan may have told weft.
// Sets and returns `is_wanted`.
int lock_resume(struct lock_state *state, __u64 since_ns, __u64 now_ns, int is_reported);
