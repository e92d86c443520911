#include "stepping.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "elf/arch.h"
#include "unit.h"

#define MAX_CALL_BYTES 15

static void note_call(struct stepping *thread, struct cursor caller)
{
    assert_in_range(thread->depth, 0, MAX_STEPPING_DEPTH - 1);
    thread->callers[thread->depth++] = caller;
}

bool stepping__observe(struct stepping *thread, pid_t tid)
{
    struct user_regs_struct now;
    if (ptrace(PTRACE_GETREGS, tid, 0, &now) != 0)
        return false;
    struct cursor cursor = { .registers = { now.rax, now.rdx, now.rcx, now.rbx, now.rsi, now.rdi, now.rbp, now.rsp,
                                            now.r8, now.r9, now.r10, now.r11, now.r12, now.r13, now.r14, now.r15,
                                            now.rip },
                             .known = (1 << REGISTER_COUNT) - 1,
                             .interrupted = true };
    uint64_t last_sp = thread->now.registers[REGISTER_SP], last_pc = thread->now.registers[REGISTER_PC];
    while (thread->depth && thread->callers[thread->depth - 1].registers[REGISTER_SP] <= now.rsp)
        thread->depth--;

    if (thread->signalled)
        note_call(thread, thread->now);
    if (thread->signalled || now.rsp == last_sp - CALL_PUSHES_BYTES) {
        struct cursor caller = cursor;
        caller.interrupted = false;
        caller.registers[REGISTER_SP] += CALL_PUSHES_BYTES;
        uint64_t pushed = caller.registers[REGISTER_PC] = ptrace(PTRACE_PEEKDATA, tid, now.rsp, 0);
        if (thread->signalled || (pushed - last_pc - 1 < MAX_CALL_BYTES && pushed != now.rip))
            note_call(thread, caller);
    }
    thread->in_syscall = !thread->signalled && (int64_t)now.orig_rax >= 0 && now.orig_rax != SYS_execve;
    thread->now = cursor;
    return true;
}
