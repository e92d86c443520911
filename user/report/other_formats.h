// Files that people hand to a profiler and that weft does not read, so that it can refuse each by its name.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct other_format {
    const char *name, *remedy;
};

// `head` is how the file begins, after any gzip. NULL if it is none of them.
const struct other_format *other_format_of(const uint8_t *head, size_t size);
