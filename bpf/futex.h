// Reads a futex wait's arguments from a thread's saved registers.
#pragma once

#include "cpu.h"
#include "user_reads.h"

#define FUTEX_LOCK_PI 6
#define FUTEX_WAIT_BITSET 9
#define FUTEX_LOCK_PI2 13
#define FUTEX_CLOCK_REALTIME 0x100
#define FUTEX_WAITERS 0x80000000
#define MUTEX_CONTENDED 2 // the futex word of a plain mutex that has waiters

struct futex_wait {
    __u64 address, deadline; // the second is the address of a timespec, or 0
    __u32 operation, value;
};

static __always_inline bool find_futex_wait(struct task_struct *task, struct futex_wait *futex)
{
    __u64 arguments[4];
    if (!is_in_system_call(task, __NR_futex, arguments))
        return false;
    *futex = (struct futex_wait){ arguments[0], arguments[3], arguments[1], arguments[2] };
    return true;
}

// Whether the arguments are those with which glibc waits for a mutex: a plain, a robust or a priority-inheriting one.
static __always_inline bool has_mutex_arguments(const struct futex_wait *futex)
{
    __u32 command = futex->operation & FUTEX_COMMAND_MASK;
    bool is_plain = futex->value == MUTEX_CONTENDED && (command == FUTEX_WAIT || futex->deadline);
    bool is_robust = (futex->value & FUTEX_WAITERS) && command != FUTEX_WAIT_BITSET;
    return is_plain || is_robust || command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
}

// A deadline by the wall clock, as from parkUntil, does not count: BPF cannot read that clock.
static __always_inline bool has_timeout(const struct futex_wait *futex)
{
    return futex->deadline && !(futex->operation & FUTEX_CLOCK_REALTIME);
}
