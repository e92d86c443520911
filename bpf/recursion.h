// Keeps the probes of `-e` out of weft's other programs.
//
// A kprobe or a tracepoint can fire anywhere in the kernel, including the helpers that BPF programs call. While a tick,
// a kprobe or a tracepoint runs its program, the kernel runs no other of those on that CPU (bpf_prog_active). It gives
// no such cover to tp_btf, fentry, iterator and uprobe programs, so each of those starts with GUARD_AGAINST_PROBES.
//
// A hit inside one of them is weft's doing and not the target's, and would find the kernel's buffer for stack traces
// in use. It is skipped and counted. The rings' locks do not depend on this: see `probe_ring` in common.h.
#pragma once

#include "common.h"

// The address of the task that is in a guarded program on this CPU, or 0. It is not a flag, because some of the
// programs can be preempted, and the next task's hits are its own.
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

// Returns what leave_guard must clear. That is NULL in a program that has interrupted another.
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
