// How the BPF programs read a task's registers, system call and TLS pointer on arm64.
#pragma once

#include <asm/ptrace.h>
#include <asm/unistd.h>

#include "common.h"

// The smallest page size. Kernels with 16 or 64 KiB pages work too, since those are multiples of it.
#define PAGE_BYTES 4096

#define COMPAT_REGISTER_SP 13

// The registers that the kernel saves on entry. The real struct begins with a `struct user_pt_regs`.
struct pt_regs {
    __u64 orig_x0;
    __s32 syscallno;
} __attribute__((preserve_access_index));

#define SAVED_REGISTERS_BYTES bpf_core_type_size(struct pt_regs)

// `saved` is the address of the task's user-mode pt_regs, which the kernel saved on entry.
#define SAVED_REGISTER(saved, name) read_word((saved) + __builtin_offsetof(struct user_pt_regs, name))

static __always_inline bool runs_32_bit_code(__u64 saved)
{
    return SAVED_REGISTER(saved, pstate) & PSR_MODE32_BIT;
}

static __always_inline __u64 user_stack_pointer(__u64 saved)
{
    return runs_32_bit_code(saved) ? (__u32)SAVED_REGISTER(saved, regs[COMPAT_REGISTER_SP]) : SAVED_REGISTER(saved, sp);
}

// Negative if an interrupt or a fault brought the task into the kernel.
static __always_inline __s64 system_call_number(__u64 saved)
{
    return BPF_CORE_READ((struct pt_regs *)saved, syscallno);
}

// `index` is 0 or 1. The return value overwrites x0, so the first argument is read from orig_x0.
static __always_inline __u64 system_call_argument(__u64 saved, const int index)
{
    return index == 0 ? BPF_CORE_READ((struct pt_regs *)saved, orig_x0) : SAVED_REGISTER(saved, regs[1]);
}

// The next two are for the scheduler's hooks. They load from the typed pointer, which costs no helper call.
static __always_inline __u64 stack_pointer_in_call(struct task_struct *task)
{
    return ((const struct user_pt_regs *)bpf_task_pt_regs(task))->sp;
}

// If the task is in that system call, gives its first four arguments.
static __always_inline bool is_in_system_call(struct task_struct *task, __s64 number, __u64 arguments[4])
{
    const struct pt_regs *saved = (const struct pt_regs *)bpf_task_pt_regs(task);
    if (saved->syscallno != number)
        return false;
    arguments[0] = saved->orig_x0;
    for (int i = 1; i < 4; i++)
        arguments[i] = ((const volatile struct user_pt_regs *)saved)->regs[i];
    return true;
}

static __always_inline bool is_poll(__s64 call)
{
    return call == __NR_ppoll;
}

// The kernel saves TPIDR_EL0 here at a context switch. So if a thread writes the register itself, as a main thread
// does, this value is stale until the thread has been switched out once.
static __always_inline __u64 tls_pointer(struct task_struct *task)
{
    return KERNEL_FIELD(task, thread.uw.tp_value);
}

static __always_inline bool interrupted_kernel(const struct pt_regs *interrupted)
{
    return (__s64)((const struct user_pt_regs *)interrupted)->pc < 0;
}

static __always_inline __u64 link_register(const struct pt_regs *interrupted)
{
    return ((const struct user_pt_regs *)interrupted)->regs[REGISTER_LR];
}

// Copies the user registers in DWARF order. Returns whether the task is in a system call.
static __always_inline bool copy_registers(__u64 *to, __u64 saved, void *scratch)
{
    _Static_assert(__builtin_offsetof(struct user_pt_regs, pc) == REGISTER_PC * sizeof(*to), "they are in order");
    bpf_probe_read_kernel(to, REGISTER_COUNT * sizeof(*to), (void *)saved);
    to[REGISTER_SP] = user_stack_pointer(saved);
    return system_call_number(saved) >= 0;
}
