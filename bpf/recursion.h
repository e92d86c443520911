// A recursion guard that keeps the probes of `-e` from sampling weft's other BPF programs.
//
// A kprobe or a tracepoint can fire anywhere in the kernel, including the helpers that BPF programs call. While a
// perf_event, kprobe or tracepoint program runs, the kernel runs no other program of those types on that CPU
// (bpf_prog_active). It does not protect tp_btf, fentry, iterator and uprobe programs in that way, so each of those
// starts with GUARD_AGAINST_PROBES.
//
// A hit inside a guarded program is caused by weft and not by the target, and would find the kernel's stack trace
// buffer in use. It is skipped and counted. The guard is not what prevents deadlock on the rings' locks: see
// `probe_ring` in common.h.
#pragma once

#include "common.h"

// The address of the task that is running a guarded program on this CPU, or 0. A flag would not do: some of the
// programs can be preempted, and hits in the task that runs next are real.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} guarded_tasks SEC(".maps") __weak;

static __always_inline volatile __u64 *guarded_task(void)
{
    __u32 first = 0;
    return has_kernel_probes ? bpf_map_lookup_elem(&guarded_tasks, &first) : NULL;
}

// Returns the slot that leave_guard must clear, or NULL if there is none, as when this program has interrupted another
// guarded one.
static __always_inline volatile __u64 *enter_guard(void)
{
    volatile __u64 *task = guarded_task();
    if (!task || *task == bpf_get_current_task())
        return NULL;
    *task = bpf_get_current_task();
    return task;
}

static __always_inline void leave_guard(volatile __u64 *const *entered)
{
    if (*entered)
        **entered = 0;
}

#define GUARD_AGAINST_PROBES volatile __u64 *const guard __attribute__((cleanup(leave_guard), unused)) = enter_guard()

static __always_inline bool is_in_guarded_program(void)
{
    volatile __u64 *task = guarded_task();
    return task && *task == bpf_get_current_task();
}
