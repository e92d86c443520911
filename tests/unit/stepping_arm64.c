#include "stepping.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "elf/code_arm64.h"
#include "unit.h"

static uint64_t peek(pid_t tid, uint64_t address)
{
    return ptrace(PTRACE_PEEKDATA, tid, address, 0);
}

// Emulates an exclusive store. Single-stepping after the exclusive load makes the store fail, so its loop would never
// end.
static void emulate_exclusive(struct stepping *thread, pid_t tid, struct user_regs_struct *now)
{
    uint32_t word = peek(tid, now->pc), base = word >> 5 & 31, source = word & 31;
    if ((word & 0xbfa00000) != 0x88000000)
        return;
    uint64_t address = base == 31 ? now->sp : now->regs[base], found = peek(tid, address);
    uint64_t mask = word >> 30 & 1 ? UINT64_MAX : UINT32_MAX;
    if (word >> 22 & 1) {
        thread->reserved = found;
    } else if (!((found ^ thread->reserved) & mask)) {
        ptrace(PTRACE_POKEDATA, tid, address, (found & ~mask) | (source == 31 ? 0 : now->regs[source] & mask));
        now->regs[word >> 16 & 31] = 0;
        now->pc += INSTRUCTION_BYTES;
        ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &(struct iovec){ now, sizeof(*now) });
    }
}

// A leaf callee may move sp permanently, because LLVM outlines parts of prologues and epilogues into functions.
static bool is_in_leaf_of(const struct cursor *caller, const struct user_regs_struct *now)
{
    return !caller->interrupted && caller->registers[REGISTER_PC] == now->regs[REGISTER_LR];
}

static bool is_back_at(const struct cursor *caller, const struct user_regs_struct *now, pid_t tid, uint64_t last_pc)
{
    return caller->registers[REGISTER_PC] == now->pc &&
           (caller->registers[REGISTER_SP] == now->sp || (uint32_t)peek(tid, last_pc) == RET);
}

bool stepping__observe(struct stepping *thread, pid_t tid)
{
    struct user_regs_struct now;
    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){ &now, sizeof(now) }) != 0)
        return false;
    emulate_exclusive(thread, tid, &now);
    struct cursor cursor = { .known = (1ULL << REGISTER_COUNT) - 1, .interrupted = true };
    memcpy(cursor.registers, &now, sizeof(cursor.registers));

    uint64_t last_pc = thread->now.registers[REGISTER_PC], next = last_pc + INSTRUCTION_BYTES;
    // musl's loader drops its frames when it jumps to the program.
    while (thread->depth && thread->callers[thread->depth - 1].registers[REGISTER_SP] < now.sp &&
           !is_in_leaf_of(&thread->callers[thread->depth - 1], &now))
        thread->depth--;
    if (thread->depth && is_back_at(&thread->callers[thread->depth - 1], &now, tid, last_pc))
        thread->depth--;
    assert_in_range(thread->depth, 0, MAX_STEPPING_DEPTH - 2);
    if (thread->signalled)
        thread->callers[thread->depth++] = thread->now;
    // Only a call puts the address of the next instruction into the link register and goes elsewhere.
    uint32_t last = now.regs[REGISTER_LR] == next ? peek(tid, last_pc) : 0;
    if (thread->signalled || last >> 26 == 0x25 || last >> 10 == 0x358fc0) {
        struct cursor *caller = &thread->callers[thread->depth++];
        *caller = cursor;
        caller->interrupted = false;
        caller->registers[REGISTER_PC] = now.regs[REGISTER_LR];
    }
    thread->in_syscall = (!last_pc || now.pc == next) && (uint32_t)peek(tid, now.pc - INSTRUCTION_BYTES) == SVC;
    thread->now = cursor;
    return true;
}
