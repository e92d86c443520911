// Text for a terminal. Names come from recordings, so every line is made harmless as a whole.
#pragma once

#include <stdio.h>

#include "base/buffer.h"

struct printer {
    FILE *out;
    struct buffer line; // may be added to before printer__line
};

// Ends the line with this.
PRINTF_LIKE(2) void printer__line(struct printer *printer, const char *format, ...);
// Each line of `lines`, indented; empties it.
void printer__lines(struct printer *printer, int indent, struct buffer *lines);
void printer__free(struct printer *printer);
