// A shadow call stack for a thread that ptrace single-steps. It gives the true callers, to compare with the unwinder's.
#pragma once

#include <sys/types.h>

#include "frame/cursor.h"

#define MAX_STEPPING_DEPTH 64

// Zero the struct before the first step.
struct stepping {
    struct cursor now;
    bool signalled;  // set by the caller: the next step enters a signal handler
    bool in_syscall; // the last step was a system call
    size_t depth;
    struct cursor callers[MAX_STEPPING_DEPTH];
    uint64_t reserved; // on arm64, the value that an exclusive load read
};

// Reads a stopped thread's registers and updates its shadow stack. Returns false if the thread has exited.
bool stepping__observe(struct stepping *thread, pid_t tid);
