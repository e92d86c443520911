// The per-thread state behind off-CPU, wall-clock and lock profiling, shared by the scheduler hooks and the task
// iterator.
#pragma once

#include "locks.h"
#include "recursion.h"
#include "sample_params.h"

#define SINCE_REPORTED 1ULL // the low bit of `since`: the task scan has sent this wait's snapshot
#define FIXED_POINT_ONE (1ULL << 16)
#define GOLDEN_FRACTION 40503 // the golden ratio's fractional part, in 16-bit fixed point

struct task_state {
    // The time of the switch-out, or 0 while the thread runs. sched_switch and the task iterator race on this word
    // atomically, so that exactly one of them has the stack copied.
    __u64 since;
    __u64 throttled_ns; // throttled_time() when the thread became runnable
    __u64 progress;     // nanoseconds of short waits since the last sample point; see weigh_wait
    __u64 next_point;   // the distance from that point to the next, as a fixed-point fraction of the threshold
    __u32 point_index;
    __u32 resuming; // `info` describes a wait that has ended and has not been sent yet
    __u64 ended_ns;
    __u64 running_since_ns; // this field and the next two are for wall-clock sampling; see end_run
    __u32 samples_in_run;
    __s32 ticks_owed;
    struct wait_info info;
    struct lock_state lock;
};

// Only the threads of targets have an entry, so for any other thread a hook ends at its first lookup.
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct task_state);
} task_states SEC(".maps") __weak;

// Otherwise the hooks are there only for locks, and time no other wait.
static __always_inline bool times_every_wait(void)
{
    return off_cpu_enabled || wall_ns;
}

// The parameters of a wait record and of the snapshot that follows it.
struct wait_params {
    struct sample_params params;
    struct wait_info info;
    int polled; // the descriptor, if the thread polls exactly one; otherwise -1
    // If the kind of lock is unknown, the task scan tells what the futex's arguments show.
    bool may_be_mutex;
    __u64 timeout_ns;
    __u64 lock; // the kernel address of the `struct lock_wait` to include, or 0
};

// If the thread is in poll() on exactly one descriptor, as a blocked Java socket is, returns the user address of the
// `struct pollfd`. Otherwise returns 0.
static __always_inline __u64 single_pollfd(const struct sample_params *params)
{
    __u64 saved = params->saved_registers;
    bool polls_one = off_cpu_enabled && is_poll(system_call_number(saved)) && system_call_argument(saved, 1) == 1;
    return polls_one ? system_call_argument(saved, 0) : 0;
}

// Writes a wait record, with the thread's system call and the object that the call operates on.
int write_wait(struct wait *wait, const struct wait_params *params);

// Returns the offset of sample point number `index` within its interval, as a fixed-point fraction. See weigh_wait.
static __always_inline __u64 point_offset(__u32 index)
{
    return (__u64)index * GOLDEN_FRACTION % FIXED_POINT_ONE;
}

// Creates a thread's state. Its first sample point is random. Otherwise, threads with little total wait time would
// either never be sampled or always be.
static __always_inline struct task_state *track_task(struct task_struct *task)
{
    struct task_state *task_state = bpf_task_storage_get(&task_states, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (task_state) {
        task_state->point_index = bpf_get_prandom_u32();
        task_state->next_point = point_offset(task_state->point_index);
        task_state->running_since_ns = bpf_ktime_get_ns();
    }
    return task_state;
}

// Wall-clock ticks fall at the multiples of the interval. The ticks within a wait are counted exactly. A running thread
// is instead sampled by its CPU's timer, which has the same rate but another phase, so by chance a thread that switches
// often could get far more samples than ticks, or far fewer.
//
// The difference is noted at the end of each run on a CPU, and corrected through the weight of the next sample. That
// weight does not depend on how far the current run has got, so it favours no code.
static __always_inline void end_run(struct task_state *task_state, __u64 now)
{
    task_state->ticks_owed +=
        (__s32)(now / wall_ns - task_state->running_since_ns / wall_ns - task_state->samples_in_run);
    task_state->samples_in_run = 0;
}

static __always_inline __u64 weigh_wall_sample(struct task_struct *task)
{
    struct task_state *task_state = bpf_task_storage_get(&task_states, task, NULL, 0);
    if (!task_state)
        return 1;
    __s32 correction = task_state->ticks_owed < -1 ? -1 : task_state->ticks_owed;
    task_state->ticks_owed -= correction;
    task_state->samples_in_run++;
    return 1 + correction;
}

#define CGROUP_LEVELS 8

// Returns how long CPU limits have throttled the task's cgroups, summed over all CPUs, as of the last unthrottling.
static __always_inline __u64 throttled_time(struct task_struct *task)
{
    if (!bpf_core_field_exists(struct cfs_bandwidth, throttled_time))
        return 0;
    __u64 total = 0;
    struct task_group *group = task->sched_task_group;
    for (int i = 0; i < CGROUP_LEVELS && group; i++, group = group->parent)
        total += group->cfs_bandwidth.throttled_time;
    return total;
}

static __always_inline enum wait_state wait_state_of(__u32 kernel_state)
{
    if (kernel_state == 0 || kernel_state == TASK_WAKING)
        return WAIT_PREEMPTED;
    return (kernel_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE ? WAIT_DISK : WAIT_SLEEPING;
}

static __always_inline __u64 begin_wait(struct task_state *task_state, struct task_struct *task, enum wait_state state)
{
    __u64 now = bpf_ktime_get_ns() & ~SINCE_REPORTED;
    task_state->info = (struct wait_info){ .since_ns = now, .state = state };
    if (state == WAIT_PREEMPTED) {
        task_state->info.ready_ns = now;
        task_state->throttled_ns = throttled_time(task);
    }
    return now;
}
