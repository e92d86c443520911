// A snapshot is planned, and its fixed part written, by global functions that the verifier checks once.
#pragma once

#include "cpu.h"

#define KERNEL_STACK_ROOM (MAX_KERNEL_FRAMES * sizeof(__u64))
#define SHORT_STACK_BYTES 2048 // what a crowded ring still has room for

// What is to be taken, worked out before the ring is touched.
struct sample_params {
    struct record record;
    char thread_name[16];
    __u64 task, saved_registers; // addresses
    __u64 weight;
    __u64 wake; // flags for the ring
    __u64 tls;
    __u64 kernel_link;
    __u64 stack_address;
    __u32 stack_size;
    __u16 flags; // the snapshot's
    __u16 in_kernel;
};

// Fills in the rest of the plan for a task that has a user stack. `first_end` is where the first thread's ends.
int locate_stack(struct sample_params *params, __u64 first_end);
// Cuts the plan down to a ring that has `used` bytes in it. Returns 0 if no snapshot should go there.
int fit_to_ring(struct sample_params *params, __u64 used);
// Writes a snapshot's fixed part, with `jvm` empty.
int begin_snapshot(struct snapshot *snapshot, const struct sample_params *params);
// Copies the current task's JVM words.
int copy_jvm_state(struct snapshot *snapshot);

static __always_inline void init_params(struct sample_params *params, struct task_struct *task, __u64 address,
                                        __u32 pid, __u32 type)
{
    start_record(&params->record, task, pid, type);
    __builtin_memcpy(params->thread_name, task->comm, sizeof(params->thread_name));
    params->task = address;
    params->saved_registers = address_of((void *)bpf_task_pt_regs(task));
    struct mm_struct *memory = task->mm;
    if (!memory || (task->flags & (PF_KTHREAD | PF_IO_WORKER)))
        return;
    params->tls = tls_pointer(task);
    locate_stack(params, memory->start_stack + sizeof(__u64));
}

static __always_inline const struct target_entry *pid_config_of(const struct record *record)
{
    __u32 pid = record->pid;
    const struct target_entry *entry = bpf_map_lookup_elem(&targets, &pid);
    if (!entry || !(entry->flags & TARGET_HAS_CONFIG))
        return NULL;
    return entry->exec_count == record->exec_count || entry->exec_count == EXEC_COUNT_PRESENT ? entry : NULL;
}

static __always_inline bool has_jvm_offsets(const struct target_entry *entry)
{
    return entry->jvm_offsets.thread_slot || entry->jvm_offsets.global_addresses[0];
}

// `read` is a macro that takes a destination, a size and a user address.
#define READ_JVM_STATE(snapshot, jvm_offsets, read)                                                                    \
    do {                                                                                                               \
        struct jvm_state *words = &(snapshot)->jvm;                                                                    \
        if ((jvm_offsets)->thread_slot)                                                                                \
            read(&words->thread, sizeof(__u64), (snapshot)->tls + (jvm_offsets)->thread_slot);                         \
        if (words->thread)                                                                                             \
            read(words->of_thread, JVM_ANCHOR_WORDS * sizeof(__u64),                                                   \
                 words->thread + (jvm_offsets)->thread_offsets[0]);                                                    \
        for (int i = JVM_ANCHOR_WORDS; i < JVM_THREAD_WORDS && words->thread && (jvm_offsets)->thread_offsets[i]; i++) \
            read(&words->of_thread[i], sizeof(__u64), words->thread + (jvm_offsets)->thread_offsets[i]);               \
        if ((jvm_offsets)->pointee_offset && words->of_thread[JVM_POINTER_WORD])                                       \
            read(&words->pointee, sizeof(__u64), words->of_thread[JVM_POINTER_WORD] + (jvm_offsets)->pointee_offset);  \
        for (int i = 0; i < JVM_GLOBAL_WORDS && (jvm_offsets)->global_addresses[i]; i++)                               \
            read(&words->globals[i], sizeof(__u64), (jvm_offsets)->global_addresses[i]);                               \
        (snapshot)->flags |= SNAPSHOT_JVM_STATE;                                                                       \
    } while (0)

// Tells the verifier a bound that holds anyway, in a way that the compiler cannot move.
static __always_inline __u64 clamp_max(__u64 value, const __u64 max)
{
    asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "i"(max));
    return value;
}

// Takes what bpf_get_stack returned, and returns where the user stack goes.
static __always_inline void *end_kernel_stack(struct snapshot *snapshot, long result)
{
    __u64 size = clamp_max(result & ~(result >> 63), KERNEL_STACK_ROOM);
    snapshot->kernel_depth = size / sizeof(__u64);
    return (void *)(snapshot + 1) + size;
}
