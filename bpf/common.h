// What all the BPF programs share: weft's settings, the map of target processes, the ring buffers and task ids.
//
// A `struct task_struct *` here is a BTF-typed pointer, so its fields are plain loads, whereas bpf_probe_read_kernel
// costs tens of nanoseconds. A global function can take a task only as a plain address, so its caller loads the fields
// that every sample needs. Kernels without the task helpers have no typed pointer to the current task, so the code that
// CPU sampling runs loads fields with KERNEL_FIELD.
#pragma once

#include "vmlinux/vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "records.h"

// Set before loading, so that the verifier removes the code that these settings rule out.
extern const volatile bool has_task_helpers; // see user/capture/bpf_support.h
extern const volatile bool defers_reads;     // the task scan cannot read user memory
extern const volatile __u32 max_stack;       // the most bytes to copy of one user stack
extern const volatile __u32 ring_size;       // bytes of each ring
extern const volatile __u32 cpus_per_ring;
extern const volatile bool has_kernel_probes; // -e names a kprobe or a tracepoint
extern const volatile __u32 first_probe_ring;
extern const volatile __u64 off_cpu_ns; // every wait at least this long is kept; shorter ones are sampled
extern const volatile bool off_cpu_enabled;
extern const volatile __u64 wall_ns;

// Set while the programs run. The first two identify weft's PID namespace; see weft_locate.
extern __u32 namespace_level;
extern __u64 namespace_address;
extern __u32 registers_offset; // of the saved user registers in a kernel stack, without the task helpers
extern __u32 every_process;    // if set, a process is a target even without an entry in `targets`
extern __u32 sample_shift;     // under overload, one sample in 2^sample_shift is kept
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

// A file whose pointers have no type for the verifier defines this first.
#ifndef KERNEL_FIELD
#define KERNEL_FIELD(pointer, field) (has_task_helpers ? (pointer)->field : BPF_CORE_READ(pointer, field))
#endif

static __always_inline struct task_struct *current_task(void)
{
    return has_task_helpers ? bpf_get_current_task_btf() : (struct task_struct *)bpf_get_current_task();
}

static __always_inline void count_drop(enum bpf_loss reason)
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

// A kprobe or tracepoint can fire while another BPF program on the same CPU holds a ring's spinlock. Taking that lock
// again deadlocks the CPU, on kernels before commit a650d38915c1 ("bpf: Convert ringbuf map to rqspinlock", 6.15). Two
// wefts can also deadlock each other, if each one's probe fires under the other's lock.
//
// So kprobes and tracepoints write to rings of their own. The kernel runs only one such program at a time on a CPU, so
// no program of weft's can start while the lock of one of these rings is held.
static __always_inline void *probe_ring(void)
{
    return ring_from(first_probe_ring);
}

// weft polls the rings at least ten times a second. A wakeup costs the target an interrupt, so one is sent only when a
// ring is more than a quarter full.
static __always_inline __u64 wake_flag(__u64 used)
{
    return used > ring_size / 4 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

// Turns a pointer into a scalar. The verifier restricts arithmetic on pointers, but not on a copy made by a helper.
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

// Reads the current task's memory. Gives 0 if it cannot be read.
static __always_inline __u64 user_word(__u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
    return (void *)pid + bpf_core_field_offset(struct pid, numbers) + level * bpf_core_type_size(struct upid);
}

// Returns the task's id in weft's PID namespace, or 0 if it has none there. bpf_get_ns_current_pid_tgid would not do:
// it fails for tasks in nested namespaces.
static __always_inline __u32 thread_id(struct task_struct *task)
{
    if (namespace_level == 0)
        return KERNEL_FIELD(task, pid);
    struct pid *pid = KERNEL_FIELD(task, thread_pid);
    struct upid *upid = upid_at((struct pid *)address_of(pid), namespace_level);
    if (KERNEL_FIELD(pid, level) < namespace_level || (__u64)BPF_CORE_READ(upid, ns) != namespace_address)
        return 0;
    return BPF_CORE_READ(upid, nr);
}

static __always_inline __u32 process_id(struct task_struct *task)
{
    return namespace_level == 0 ? KERNEL_FIELD(task, tgid) : thread_id(KERNEL_FIELD(task, group_leader));
}

static __always_inline bool is_target(__u32 pid)
{
    return pid && (every_process || bpf_map_lookup_elem(&targets, &pid));
}

static __always_inline void start_record(struct record *record, struct task_struct *task, __u32 pid, __u32 type)
{
    struct task_struct *leader = KERNEL_FIELD(task, group_leader);
    *record = (struct record){
        .time_ns = bpf_ktime_get_ns(),
        .process_start_ns = KERNEL_FIELD(leader, start_time),
        .pid = pid,
        .tid = thread_id(task),
        .exec_count = KERNEL_FIELD(task, self_exec_id),
        .type = type,
    };
}
