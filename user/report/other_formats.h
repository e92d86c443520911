// Recognizes files that people give to a profiler and that weft does not read, such as archives and heap dumps, so that
// the error can name the format and say what to do.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct other_format {
    const char *name, *remedy;
};

// `head` is the start of the file, after any gzip is undone. Returns NULL if the format is not recognized.
const struct other_format *other_format_of(const uint8_t *head, size_t size);
