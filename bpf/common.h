// What all the programs share: the collector's settings, the targets, and who a task is.
//
// A task here is one that the verifier knows, so its fields are plain loads; a probe costs tens of nanoseconds. Global
// functions can take only its address, so what they need on every sample is loaded for them.
#pragma once

#include "vmlinux/vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "records.h"

// Set before loading, so that the verifier drops what they rule out.
extern const volatile __u32 max_stack; // bytes of a snapshot
extern const volatile __u32 ring_size; // bytes of each ring
extern const volatile __u32 cpus_per_ring;
extern const volatile bool has_kernel_probes; // -e names a kprobe or a tracepoint
extern const volatile __u32 first_probe_ring;
extern const volatile __u64 off_cpu_ns; // waits at least this long are all kept
extern const volatile bool off_cpu_enabled;
extern const volatile __u64 wall_ns;

// Set while running.
extern __u32 namespace_level;
extern __u64 namespace_address;
extern __u32 every_process; // is a target, with an entry or without
extern __u32 sample_shift;  // under overload, one sample in 2^thinning is kept
extern __u64 losses[DROP_COUNT];

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct target_entry);
} targets SEC(".maps") __weak;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} rings SEC(".maps") __weak;

static __always_inline void lose(enum bpf_loss reason)
{
    __sync_fetch_and_add(&losses[reason], 1);
}

static __always_inline void *ring_from(__u32 first)
{
    __u32 index = first + bpf_get_smp_processor_id() / cpus_per_ring;
    return bpf_map_lookup_elem(&rings, &index);
}

static __always_inline void *this_ring(void)
{
    return ring_from(0);
}

// A probe can fire while another program holds a ring's spinlock, and waiting for that lock would hang the CPU. The
// other program may even be a second weft's, whose own probe waits the other way round. So kprobes and tracepoints
// have rings of their own. The kernel runs only one such program at a time on a CPU, so nothing of weft's can run
// under the lock of one of these rings.
static __always_inline void *probe_ring(void)
{
    return ring_from(first_probe_ring);
}

// The collector comes by itself at least ten times a second. Waking it costs the target an interrupt, so that is
// done only for a ring that is filling up.
static __always_inline __u64 wake_flag(__u64 used)
{
    return used > ring_size / 4 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

// The verifier allows no arithmetic on pointers that it knows, but a copy is just a number.
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address;
    bpf_probe_read_kernel(&address, sizeof(address), (const void *)&pointer);
    return address;
}

static __always_inline __u64 read_word(__u64 address)
{
    __u64 word;
    bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
    return word;
}

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
    return (void *)pid + bpf_core_field_offset(struct pid, numbers) + level * bpf_core_type_size(struct upid);
}

// The task's id in the collector's PID namespace, or 0 if it has none there. The kernel's own helper fails for
// tasks in namespaces below that one.
static __always_inline __u32 thread_id(struct task_struct *task)
{
    if (namespace_level == 0)
        return task->pid;
    struct pid *pid = task->thread_pid;
    struct upid *upid = upid_at((struct pid *)address_of(pid), namespace_level);
    if (pid->level < namespace_level || (__u64)BPF_CORE_READ(upid, ns) != namespace_address)
        return 0;
    return BPF_CORE_READ(upid, nr);
}

static __always_inline __u32 process_id(struct task_struct *task)
{
    return namespace_level == 0 ? task->tgid : thread_id(task->group_leader);
}

static __always_inline bool is_target(__u32 pid)
{
    return pid && (every_process || bpf_map_lookup_elem(&targets, &pid));
}

static __always_inline void start_record(struct record *record, struct task_struct *task, __u32 pid, __u32 type)
{
    *record = (struct record){
        .time_ns = bpf_ktime_get_ns(),
        .process_start_ns = task->group_leader->start_time,
        .pid = pid,
        .tid = thread_id(task),
        .exec_count = task->self_exec_id,
        .type = type,
    };
}
