// A snapshot is planned, and its fixed part written, by global functions that the verifier checks once.
#pragma once

#include "cpu.h"

#define KERNEL_STACK_ROOM (KERNEL_FRAMES_MOST * sizeof(__u64))
#define SHORT_STACK_BYTES 2048 // what a crowded ring still has room for

// What is to be taken, worked out before the ring is touched.
struct plan {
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
int plan_stack(struct plan *plan, __u64 first_end);
// Cuts the plan down to a ring that has `used` bytes in it. Returns 0 if no snapshot should go there.
int fit_plan(struct plan *plan, __u64 used);
// Writes a snapshot's fixed part, with `jvm` empty.
int begin_snapshot(struct snapshot *snapshot, const struct plan *plan);
// Copies the current task's JVM words.
int copy_jvm_words(struct snapshot *snapshot);

static __always_inline void start_plan(struct plan *plan, struct task_struct *task, __u64 address, __u32 pid,
                                       __u32 type)
{
    start_record(&plan->record, task, pid, type);
    __builtin_memcpy(plan->thread_name, task->comm, sizeof(plan->thread_name));
    plan->task = address;
    plan->saved_registers = address_of((void *)bpf_task_pt_regs(task));
    struct mm_struct *memory = task->mm;
    if (!memory || (task->flags & (PF_KTHREAD | PF_IO_WORKER)))
        return;
    plan->tls = tls_pointer(task);
    plan_stack(plan, memory->start_stack + sizeof(__u64));
}

static __always_inline const struct target_entry *learned_about(const struct record *record)
{
    __u32 pid = record->pid;
    const struct target_entry *entry = bpf_map_lookup_elem(&targets, &pid);
    if (!entry || !(entry->flags & TARGET_LEARNED))
        return NULL;
    return entry->exec_count == record->exec_count || entry->exec_count == EXEC_COUNT_PRESENT ? entry : NULL;
}

static __always_inline bool has_probe(const struct target_entry *entry)
{
    return entry->probe.thread_slot || entry->probe.global_addresses[0];
}

// `read` is a macro that takes a destination, a size and a user address.
#define READ_JVM_WORDS(snapshot, probe, read)                                                                     \
    do {                                                                                                          \
        struct jvm_words *words = &(snapshot)->jvm;                                                               \
        if ((probe)->thread_slot)                                                                                 \
            read(&words->thread, sizeof(__u64), (snapshot)->tls + (probe)->thread_slot);                          \
        if (words->thread)                                                                                        \
            read(words->of_thread, JVM_ANCHOR_WORDS * sizeof(__u64), words->thread + (probe)->thread_offsets[0]); \
        for (int i = JVM_ANCHOR_WORDS; i < JVM_THREAD_WORDS && words->thread && (probe)->thread_offsets[i]; i++)  \
            read(&words->of_thread[i], sizeof(__u64), words->thread + (probe)->thread_offsets[i]);                \
        if ((probe)->pointee_offset && words->of_thread[JVM_POINTER_WORD])                                        \
            read(&words->pointee, sizeof(__u64), words->of_thread[JVM_POINTER_WORD] + (probe)->pointee_offset);   \
        for (int i = 0; i < JVM_GLOBAL_WORDS && (probe)->global_addresses[i]; i++)                                \
            read(&words->globals[i], sizeof(__u64), (probe)->global_addresses[i]);                                \
        (snapshot)->flags |= SNAPSHOT_JVM_WORDS;                                                                  \
    } while (0)

// Tells the verifier a bound that holds anyway, in a way that the compiler cannot move.
static __always_inline __u64 at_most(__u64 value, const __u64 most)
{
    asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "i"(most));
    return value;
}

// Takes what bpf_get_stack returned, and returns where the user stack goes.
static __always_inline void *end_kernel_stack(struct snapshot *snapshot, long result)
{
    __u64 size = at_most(result & ~(result >> 63), KERNEL_STACK_ROOM);
    snapshot->kernel_depth = size / sizeof(__u64);
    return (void *)(snapshot + 1) + size;
}
