// Names come from targets and files, so they may hold anything.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

// Copies to `out` as valid UTF-8 and returns the length. The JVM's modified UTF-8 is transcoded; NUL and whatever
// is not text become U+FFFD. Stops at the last whole character that fits with its terminator.
size_t text_clean(const char *bytes, size_t size, char *out, size_t capacity);

// Whether it is ASCII without a NUL, as nearly every name is, and so clean already.
bool text_is_ascii(const char *bytes, size_t size);

// As text_clean, for a terminal: control characters, and those that reorder text, are spelled out as \x1b or \u202e.
// Returns `out`.
char *text_printable(const char *text, char *out, size_t capacity);

// Whether valid UTF-8 starts with one of U+0080 to U+009F, which take two bytes and which some terminals obey.
static inline bool text_is_high_control(const char *text)
{
    return (unsigned char)text[0] == 0xc2 && (unsigned char)text[1] < 0xa0;
}

static inline bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

// What follows the last slash.
static inline const char *text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
