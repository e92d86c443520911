// Redefines errno so that each use looks up its address again.
//
// The C library declares __errno_location const, so the compiler may keep the address across a call. After
// watchdog_call, though, a function can be running on another thread than before, and would then read the old thread's
// errno.
#pragma once

#include <errno.h>

static inline int *thread_errno(void)
{
    int *(*volatile locate)(void) = __errno_location;
    return locate();
}

#undef errno
#define errno (*thread_errno())
