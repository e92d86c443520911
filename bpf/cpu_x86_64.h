// How the BPF programs read a task's registers, system call and TLS pointer on x86-64.
#pragma once

#include <asm/ptrace.h>
#include <asm/unistd.h>

#include "common.h"

#define PAGE_BYTES 4096
#define USER_32_CS 0x23
#define SAVED_REGISTERS_BYTES sizeof(struct pt_regs)

// `saved` is the address of the task's user-mode pt_regs, which the kernel saved on entry.
#define SAVED_REGISTER(saved, name) read_word((saved) + __builtin_offsetof(struct pt_regs, name))

static __always_inline bool runs_32_bit_code(__u64 saved)
{
    return (__u16)SAVED_REGISTER(saved, cs) == USER_32_CS;
}

static __always_inline __u64 user_stack_pointer(__u64 saved)
{
    return SAVED_REGISTER(saved, rsp);
}

// Negative if an interrupt or a fault brought the task into the kernel.
static __always_inline __s64 system_call_number(__u64 saved)
{
    return (__s64)SAVED_REGISTER(saved, orig_rax);
}

// `index` is 0 or 1.
static __always_inline __u64 system_call_argument(__u64 saved, const int index)
{
    return index == 0 ? SAVED_REGISTER(saved, rdi) : SAVED_REGISTER(saved, rsi);
}

// The next two are for the scheduler's hooks. They load from the typed pointer, which costs no helper call.
static __always_inline __u64 stack_pointer_in_call(struct task_struct *task)
{
    return ((const struct pt_regs *)bpf_task_pt_regs(task))->rsp;
}

// If the task is in that system call, gives its first four arguments.
static __always_inline bool is_in_system_call(struct task_struct *task, __s64 number, __u64 arguments[4])
{
    const volatile struct pt_regs *saved = (const struct pt_regs *)bpf_task_pt_regs(task);
    if ((__s64)saved->orig_rax != number)
        return false;
    arguments[0] = saved->rdi;
    arguments[1] = saved->rsi;
    arguments[2] = saved->rdx;
    arguments[3] = saved->r10;
    return true;
}

static __always_inline bool is_poll(__s64 call)
{
    return call == __NR_poll || call == __NR_ppoll;
}

static __always_inline __u64 tls_pointer(struct task_struct *task)
{
    return KERNEL_FIELD(task, thread.fsbase);
}

static __always_inline bool interrupted_kernel(const struct pt_regs *interrupted)
{
    return (__s64)interrupted->rip < 0;
}

static __always_inline __u64 link_register(const struct pt_regs *interrupted)
{
    return 0;
}

// Copies the user registers in DWARF order. Returns whether the task is in a system call. `scratch` has room for
// a pt_regs, which would take a third of the BPF stack.
static __always_inline bool copy_registers(__u64 *to, __u64 saved, void *scratch)
{
    struct pt_regs *from = scratch;
    bpf_probe_read_kernel(from, sizeof(*from), (void *)saved);
    to[REGISTER_RAX] = from->rax;
    to[REGISTER_RDX] = from->rdx;
    to[REGISTER_RCX] = from->rcx;
    to[REGISTER_RBX] = from->rbx;
    to[REGISTER_RSI] = from->rsi;
    to[REGISTER_RDI] = from->rdi;
    to[REGISTER_FP] = from->rbp;
    to[REGISTER_SP] = from->rsp;
    to[REGISTER_R8] = from->r8;
    to[REGISTER_R9] = from->r9;
    to[REGISTER_R10] = from->r10;
    to[REGISTER_R11] = from->r11;
    to[REGISTER_R12] = from->r12;
    to[REGISTER_R13] = from->r13;
    to[REGISTER_R14] = from->r14;
    to[REGISTER_R15] = from->r15;
    to[REGISTER_PC] = from->rip;
    return (__s64)from->orig_rax >= 0;
}
