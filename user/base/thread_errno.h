// Makes each use of errno ask for its address anew.
//
// The C library declares that address constant, so the compiler may keep it across a call. After watchdog_call, though,
// a function can be running on another thread than before, and would then read the old thread's errno.
#pragma once

#include <errno.h>

static inline int *thread_errno(void)
{
    int *(*volatile locate)(void) = __errno_location;
    return locate();
}

#undef errno
#define errno (*thread_errno())
