// A thread that is stepped through one instruction at a time, and the calls that it has been seen to make.
#pragma once

#include <sys/types.h>

#include "frame/cursor.h"

#define MAX_STEPPING_DEPTH 64

// Zero it before the first step.
struct stepping {
    struct cursor now;
    bool signalled;  // set by the user: the next step enters a handler
    bool in_syscall; // the last step was one
    size_t depth;
    struct cursor callers[MAX_STEPPING_DEPTH];
    uint64_t reserved; // on arm64, what an exclusive load found
};

// Takes in where a stopped thread has got to. False if it has gone.
bool stepping__observe(struct stepping *thread, pid_t tid);
