// The parts of taking a snapshot that do not depend on its size.
#include "plan.h"

#define STACK_PLAUSIBLE_BYTES (256 << 20) // further than this from an end, the stack pointer is on another stack
#define UNKNOWN_STACK_BYTES (32 << 10)    // for fibers, goroutines and signal stacks
#define INSTRUCTION_MOST_BYTES 15

static __always_inline bool lies_below(__u64 pointer, __u64 end)
{
    return pointer <= end && end - pointer < STACK_PLAUSIBLE_BYTES;
}

// A pthread's stack ends below its TLS pointer, the first thread's where its arguments begin. 0 if unknown.
static __always_inline __u64 stack_end(const struct plan *plan, __u64 first_end, __u64 pointer)
{
    // Without address randomisation, the first pthreads lie close below the first thread.
    bool below_tls = lies_below(pointer, plan->tls);
    if (lies_below(pointer, first_end) && !(below_tls && plan->tls < first_end))
        return first_end;
    if (!below_tls)
        return 0;
    const struct target_entry *learned = learned_about(&plan->record);
    __u64 gap = learned ? learned->tls_gap : 0;
    return plan->tls - pointer > gap ? plan->tls - gap : plan->tls;
}

__noinline int plan_stack(struct plan *plan, __u64 first_end)
{
    if (!plan)
        return 0;
    plan->flags = SNAPSHOT_USER;
    struct task_struct *task = (struct task_struct *)plan->task;
    if (plan->in_kernel && BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        plan->flags |= SNAPSHOT_IN_EXEC;

    __u64 pointer = user_stack_pointer(plan->saved_registers);
    __u64 end = stack_end(plan, first_end, pointer);
    plan->stack_address = pointer - RED_ZONE_BYTES;
    __u64 size = end ? end - plan->stack_address : UNKNOWN_STACK_BYTES;
    if (!end || size > stack_most)
        plan->flags |= SNAPSHOT_CUT;
    plan->stack_size = size < stack_most ? size : stack_most;
    return 0;
}

// A ring's last quarter is for short snapshots, and the end of that for records that have none.
__noinline int fit_plan(struct plan *plan, __u64 used)
{
    if (!plan || used > ring_size - ring_size / 16)
        return 0;
    if (used + plan->stack_size > ring_size - ring_size / 4 && plan->stack_size > SHORT_STACK_BYTES) {
        plan->stack_size = SHORT_STACK_BYTES;
        plan->flags |= SNAPSHOT_CUT;
    }
    plan->wake = wake_flag(used + plan->stack_size);

    // At a thread's greatest depth the red zone can reach into a page that was never touched.
    __u64 page = (plan->stack_address + RED_ZONE_BYTES) & ~(__u64)(PAGE_BYTES - 1);
    __u8 byte;
    if (plan->stack_size >= RED_ZONE_BYTES && page > plan->stack_address &&
        bpf_probe_read_user(&byte, sizeof(byte), (void *)plan->stack_address)) {
        plan->stack_size -= page - plan->stack_address;
        plan->stack_address = page;
    }
    return 1;
}

// The instruction that a uprobe has replaced runs from a slot in a page of the kernel's, and only the kernel knows for
// which address that stands.
static __always_inline __u64 pc_in_place(struct task_struct *task, __u64 pc)
{
    struct uprobe_task *probing = bpf_core_field_exists(struct task_struct, utask) ? BPF_CORE_READ(task, utask) : NULL;
    __u64 slot = probing ? BPF_CORE_READ(probing, xol_vaddr) : 0;
    return slot && pc - slot <= INSTRUCTION_MOST_BYTES ? BPF_CORE_READ(probing, vaddr) + (pc - slot) : pc;
}

__noinline int begin_snapshot(struct snapshot *snapshot, const struct plan *plan)
{
    if (!snapshot || !plan)
        return 0;
    snapshot->record = plan->record;
    __builtin_memcpy(snapshot->thread_name, plan->thread_name, sizeof(plan->thread_name));
    snapshot->weight = plan->weight;
    snapshot->tls = plan->tls;
    snapshot->kernel_link = plan->kernel_link;
    snapshot->stack_address = plan->stack_address;
    snapshot->stack_size = plan->stack_size;
    snapshot->flags = plan->flags;
    if (copy_registers(snapshot->registers, plan->saved_registers) && (plan->flags & SNAPSHOT_USER))
        snapshot->flags |= SNAPSHOT_IN_SYSCALL;
    snapshot->registers[REGISTER_PC] = pc_in_place((struct task_struct *)plan->task, snapshot->registers[REGISTER_PC]);
    __builtin_memset(&snapshot->jvm, 0, sizeof(snapshot->jvm));
    return 0;
}

__noinline int copy_jvm_words(struct snapshot *snapshot)
{
    const struct target_entry *learned = snapshot ? learned_about(&snapshot->record) : NULL;
#define READ(to, size, from) bpf_probe_read_user(to, size, (void *)(from))
    if (learned && has_probe(learned))
        READ_JVM_WORDS(snapshot, &learned->probe, READ);
    return 0;
}
