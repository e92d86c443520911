// The accounts that the scheduler's hooks keep of each thread of a target.
#pragma once

#include "recursion.h"
#include "sample_params.h"

#define SINCE_REPORTED 1ULL // in `since`: the collector has this wait's snapshot
#define ONE (1ULL << 16)
#define GOLDEN_FRACTION 40503 // of ONE

struct task_state {
    // When the thread left the CPU, or 0 while it has one. Whoever swaps it decides who takes the snapshot.
    __u64 since;
    __u64 throttled_ns; // its cgroups' total when it became ready
    __u64 progress;     // nanoseconds of short waits since the last pick; see weigh_wait
    __u64 next_pick;    // how far it is from there to the next, where ONE is the threshold
    __u32 picks;
    __u32 resuming; // `info` is of a wait that has ended and is yet to be sent
    __u64 ended_ns;
    __u64 running_since_ns; // these three are for the wall clock; see weigh_wall_sample
    __u32 samples_in_run;
    __s32 ticks_owed;
    struct wait_info info;
};

// Other threads have no entry, so for them a hook ends at its first look-up.
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct task_state);
} task_states SEC(".maps") __weak;

// A plan for a snapshot that follows a wait.
struct wait_params {
    struct sample_params params;
    struct wait_info info;
    int polled; // the descriptor, if the thread polls just one; else -1
};

// That is how Java's sockets wait. Returns the user address of the descriptor, or 0.
static __always_inline __u64 lone_poll(const struct sample_params *params)
{
    __u64 saved = params->saved_registers;
    bool polls_one = off_cpu_enabled && is_poll(system_call_number(saved)) && system_call_argument(saved, 1) == 1;
    return polls_one ? system_call_argument(saved, 0) : 0;
}

// Writes a wait, with its system call and what that has open.
int write_wait(struct wait *wait, const struct wait_params *params);

// Where in its stretch of short waits a pick lies.
static __always_inline __u64 pick_place(__u32 pick)
{
    return (__u64)pick * GOLDEN_FRACTION % ONE;
}

// Starts at a random place, or threads that wait little in all would never be picked, or always.
static __always_inline struct task_state *track_task(struct task_struct *task)
{
    struct task_state *task_state = bpf_task_storage_get(&task_states, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (task_state) {
        task_state->picks = bpf_get_prandom_u32();
        task_state->next_pick = pick_place(task_state->picks);
        task_state->running_since_ns = bpf_ktime_get_ns();
    }
    return task_state;
}

// The wall clock ticks at the multiples of its interval. Those in a wait are counted. A running thread is sampled by
// its CPU's clock, which has the same rate and another phase, so by chance a thread that switches often would get far
// more samples than ticks, or far fewer. The difference is noted at the end of each run on a CPU, and made up by the
// weight of the next sample. That weight does not depend on where the present run has got to, so no code is favoured.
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

// How long the task's cgroups have been held back by their CPU limits, on all CPUs, as of the last release.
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
