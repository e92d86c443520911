// The parts of taking a snapshot that do not depend on its size.
#include "sample_params.h"

#define STACK_PLAUSIBLE_BYTES (256 << 20) // a stack pointer further than this from a stack's end is on another stack
#define UNKNOWN_STACK_BYTES (32 << 10)    // how much to copy if the end is unknown: fibers, goroutines, signal stacks
#define MAX_INSTRUCTION_BYTES 15

static __always_inline bool lies_below(__u64 pointer, __u64 end)
{
    return pointer <= end && end - pointer < STACK_PLAUSIBLE_BYTES;
}

// Returns the high end of the stack that `pointer` is in, or 0 if that is unknown. A pthread's stack ends just below
// its TLS pointer. The main thread's ends where the program's arguments begin.
static __always_inline __u64 stack_end(const struct sample_params *params, __u64 main_stack_end, __u64 pointer)
{
    // Without address randomisation the first pthreads' stacks lie close below the main thread's, so both ends can be
    // in range. The nearer one is right.
    bool below_tls = lies_below(pointer, params->tls);
    if (lies_below(pointer, main_stack_end) && !(below_tls && params->tls < main_stack_end))
        return main_stack_end;
    if (!below_tls)
        return 0;
    const struct target_entry *config = pid_config_of(&params->record);
    __u64 gap = config ? config->tls_gap : 0;
    return params->tls - pointer > gap ? params->tls - gap : params->tls;
}

__noinline int locate_stack(struct sample_params *params, __u64 main_stack_end)
{
    if (!params)
        return 0;
    params->flags = SNAPSHOT_USER;
    struct task_struct *task = (struct task_struct *)params->task;
    if (params->in_kernel && BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        params->flags |= SNAPSHOT_IN_EXEC;

    __u64 pointer = user_stack_pointer(params->saved_registers);
    __u64 end = stack_end(params, main_stack_end, pointer);
    params->stack_address = pointer - RED_ZONE_BYTES;
    __u64 size = end ? end - params->stack_address : UNKNOWN_STACK_BYTES;
    if (!end || size > max_stack)
        params->flags |= SNAPSHOT_TRUNCATED;
    params->stack_size = size < max_stack ? size : max_stack;
    return 0;
}

// The last quarter of a ring is reserved for truncated snapshots, and the last sixteenth for records without one.
__noinline int fit_to_ring(struct sample_params *params, __u64 used)
{
    if (!params || used > ring_size - ring_size / 16)
        return 0;
    if (used + params->stack_size > ring_size - ring_size / 4 && params->stack_size > SHORT_STACK_BYTES) {
        params->stack_size = SHORT_STACK_BYTES;
        params->flags |= SNAPSHOT_TRUNCATED;
    }
    params->wake = wake_flag(used + params->stack_size);

    // When a stack is deeper than ever before, the red zone can reach into a page that was never touched. Reading that
    // page would fail, so the copy starts at the next one.
    __u64 page = (params->stack_address + RED_ZONE_BYTES) & ~(__u64)(PAGE_BYTES - 1);
    __u8 byte;
    if (params->stack_size >= RED_ZONE_BYTES && page > params->stack_address &&
        bpf_probe_read_user(&byte, sizeof(byte), (void *)params->stack_address)) {
        params->stack_size -= page - params->stack_address;
        params->stack_address = page;
    }
    return 1;
}

// The kernel executes an instruction that a uprobe has replaced out of line, in a slot of its XOL page. Maps a pc in
// that slot back to the probed code, which only the kernel's uprobe_task can do.
static __always_inline __u64 original_pc(struct task_struct *task, __u64 pc)
{
    struct uprobe_task *probing = bpf_core_field_exists(struct task_struct, utask) ? BPF_CORE_READ(task, utask) : NULL;
    __u64 slot = probing ? BPF_CORE_READ(probing, xol_vaddr) : 0;
    return slot && pc - slot <= MAX_INSTRUCTION_BYTES ? BPF_CORE_READ(probing, vaddr) + (pc - slot) : pc;
}

__noinline int begin_snapshot(struct snapshot *snapshot, const struct sample_params *params)
{
    if (!snapshot || !params)
        return 0;
    snapshot->record = params->record;
    __builtin_memcpy(snapshot->thread_name, params->thread_name, sizeof(params->thread_name));
    snapshot->weight = params->weight;
    snapshot->tls = params->tls;
    snapshot->kernel_link = params->kernel_link;
    snapshot->stack_address = params->stack_address;
    snapshot->stack_size = params->stack_size;
    snapshot->flags = params->flags;
    if (copy_registers(snapshot->registers, params->saved_registers, snapshot->platform.name) &&
        (params->flags & SNAPSHOT_USER))
        snapshot->flags |= SNAPSHOT_IN_SYSCALL;
    snapshot->registers[REGISTER_PC] =
        original_pc((struct task_struct *)params->task, snapshot->registers[REGISTER_PC]);
    snapshot->frozen_size = snapshot->platform.id = snapshot->mounted.id = 0;
    __builtin_memset(&snapshot->jvm, 0, sizeof(snapshot->jvm));
    return 0;
}

__noinline int copy_jvm_state(struct snapshot *snapshot)
{
    const struct target_entry *config = snapshot ? pid_config_of(&snapshot->record) : NULL;
#define READ(to, size, from) bpf_probe_read_user(to, size, (void *)(from))
    if (config && has_jvm_offsets(config))
        READ_JVM_STATE(snapshot, &config->jvm_offsets, READ);
    return 0;
}
