// Prints the output of `weft doctor`: headings, and one finding a line.
#pragma once

#include "base/log.h"

enum verdict {
    VERDICT_YES,
    VERDICT_PARTLY,
    VERDICT_NO,
    VERDICT_UNKNOWN, // cannot be checked until another problem is fixed
};

// A finding's text says what was found and, after a semicolon, what to do. Control characters in it are escaped.
PRINTF_LIKE(1) void print_heading(const char *format, ...);
PRINTF_LIKE(3) void print_finding(enum verdict verdict, const char *topic, const char *format, ...);
