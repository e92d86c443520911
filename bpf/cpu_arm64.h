// What the programs need to know of arm64.
#pragma once

#include <asm/ptrace.h>
#include <asm/unistd.h>

#include "common.h"

// The smallest. A kernel may be built for pages of 16 or 64 KiB, and each of those is just several of these.
#define PAGE_BYTES 4096

#define COMPAT_REGISTER_SP 13

// What the kernel saves on entry. It starts with the registers that user space is shown.
struct pt_regs {
    __u64 orig_x0;
    __s32 syscallno;
} __attribute__((preserve_access_index));

// `saved` is the address of the registers that the task entered the kernel with.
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

// The first or the second. The result takes the first one's register.
static __always_inline __u64 system_call_argument(__u64 saved, const int index)
{
    return index == 0 ? BPF_CORE_READ((struct pt_regs *)saved, orig_x0) : SAVED_REGISTER(saved, regs[1]);
}

static __always_inline bool is_poll(__s64 call)
{
    return call == __NR_ppoll;
}

// A thread that sets the register itself, as a process's first does, has it here only once it has left the CPU.
static __always_inline __u64 tls_pointer(struct task_struct *task)
{
    return task->thread.uw.tp_value;
}

static __always_inline bool interrupted_kernel(const struct pt_regs *interrupted)
{
    return (__s64)((const struct user_pt_regs *)interrupted)->pc < 0;
}

static __always_inline __u64 link_register(const struct pt_regs *interrupted)
{
    return ((const struct user_pt_regs *)interrupted)->regs[REGISTER_LR];
}

// Returns whether the task is in a system call.
static __always_inline bool copy_registers(__u64 *to, __u64 saved)
{
    _Static_assert(__builtin_offsetof(struct user_pt_regs, pc) == REGISTER_PC * sizeof(*to), "they are in order");
    bpf_probe_read_kernel(to, REGISTER_COUNT * sizeof(*to), (void *)saved);
    to[REGISTER_SP] = user_stack_pointer(saved);
    return system_call_number(saved) >= 0;
}
