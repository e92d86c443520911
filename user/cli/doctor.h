// `weft doctor` prints one finding a line.
#pragma once

#include <sys/types.h>

#include "base/log.h"

enum verdict {
    VERDICT_YES,
    VERDICT_PARTLY,
    VERDICT_NO,
    VERDICT_UNKNOWN, // cannot be told until something else is mended
};

// The text says what was found and, after a semicolon, what to do. It may hold anything.
PRINTF_LIKE(1) void doctor_heading(const char *format, ...);
PRINTF_LIKE(3) void doctor_finding(enum verdict verdict, const char *subject, const char *format, ...);

// Each returns the first subject that stands in the way of a CPU profile with Java frames, or NULL.
const char *doctor_examine_host(void);
const char *doctor_examine_process(pid_t pid);
