// The parameters of a snapshot, and the functions that compute them and write the snapshot's fixed part. These are
// global functions, so the verifier checks each of them once, instead of once for every size class.
#pragma once

#include "cpu.h"
#include "user_reads.h"

#define KERNEL_STACK_ROOM (MAX_KERNEL_FRAMES * sizeof(__u64))
#define SHORT_STACK_BYTES 2048 // what a stack is truncated to when the ring is nearly full

// What a snapshot will hold. It is worked out before space is reserved in the ring.
struct sample_params {
    struct record record;
    char thread_name[16];
    __u64 task, saved_registers; // kernel addresses of the task_struct and of its user-mode pt_regs
    __u64 weight;
    __u64 wake; // the wakeup flag for bpf_ringbuf_submit
    __u64 tls;
    __u64 kernel_link;
    __u64 stack_address;
    __u32 stack_size;
    __u16 flags; // enum snapshot_flag
    __u16 in_kernel;
};

// Sets the range of the user stack to copy, and the flags. `main_stack_end` is the end of the main thread's stack.
int locate_stack(struct sample_params *params, __u64 main_stack_end);
// Truncates the copy to suit a ring that has `used` bytes in it. Returns 0 if the ring is too full for any snapshot.
int fit_to_ring(struct sample_params *params, __u64 used);
// Writes a snapshot's fixed part, with `jvm` empty.
int begin_snapshot(struct snapshot *snapshot, const struct sample_params *params);
// Fills in `jvm` from the current task's memory, if its process has JVM offsets.
int copy_jvm_state(struct snapshot *snapshot);

static __always_inline void init_params(struct sample_params *params, struct task_struct *task, __u64 address,
                                        __u32 pid, __u32 type)
{
    start_record(&params->record, task, pid, type);
    params->task = address;
    if (has_task_helpers) {
        __builtin_memcpy(params->thread_name, task->comm, sizeof(params->thread_name));
        params->saved_registers = address_of((void *)bpf_task_pt_regs(task));
    } else {
        BPF_CORE_READ_INTO(&params->thread_name, task, comm);
        params->saved_registers = (__u64)BPF_CORE_READ(task, stack) + registers_offset;
    }
    struct mm_struct *memory = KERNEL_FIELD(task, mm);
    if (!memory || (KERNEL_FIELD(task, flags) & (PF_KTHREAD | PF_IO_WORKER)))
        return;
    params->tls = tls_pointer(task);
    locate_stack(params, KERNEL_FIELD(memory, start_stack) + sizeof(__u64));
}

static __always_inline const struct target_entry *pid_config_of(const struct record *record)
{
    __u32 pid = record->pid;
    const struct target_entry *entry = bpf_map_lookup_elem(&targets, &pid);
    if (!entry || !(entry->flags & TARGET_HAS_CONFIG))
        return NULL;
    return entry->exec_count == record->exec_count || entry->exec_count == EXEC_COUNT_ANY ? entry : NULL;
}

// Gives the verifier an upper bound that holds anyway. It is assembly so that the compiler cannot move or drop it.
static __always_inline __u64 clamp_max(__u64 value, const __u64 max)
{
    asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "i"(max));
    return value;
}

// Sets `kernel_depth` from the result of bpf_get_stack, and returns the place in the record for the user stack.
static __always_inline void *end_kernel_stack(struct snapshot *snapshot, long result)
{
    __u64 size = clamp_max(result & ~(result >> 63), KERNEL_STACK_ROOM);
    snapshot->kernel_depth = size / sizeof(__u64);
    return (void *)(snapshot + 1) + size;
}
