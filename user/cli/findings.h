// The output of `weft doctor`: headings, and one finding a line.
#pragma once

#include "base/log.h"

enum verdict {
    VERDICT_YES,
    VERDICT_PARTLY,
    VERDICT_NO,
    VERDICT_UNKNOWN, // cannot be told until something else is mended
};

// The text says what was found and, after a semicolon, what to do. It may hold anything.
PRINTF_LIKE(1) void print_heading(const char *format, ...);
PRINTF_LIKE(3) void print_finding(enum verdict verdict, const char *topic, const char *format, ...);
