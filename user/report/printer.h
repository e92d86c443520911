// Prints lines of text for a terminal. Names come from recordings and may hold escape sequences, so the control
// characters of each whole line are spelled out.
#pragma once

#include <stdio.h>

#include "base/buffer.h"

struct printer {
    FILE *out;
    struct buffer line; // may be added to before printer__line
};

// Appends the formatted text to `line`, prints the line and empties it.
PRINTF_LIKE(2) void printer__line(struct printer *printer, const char *format, ...);
// Prints each line of `lines`, indented, and empties `lines`.
void printer__lines(struct printer *printer, int indent, struct buffer *lines);
void printer__free(struct printer *printer);
