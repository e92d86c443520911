// String helpers, and sanitisers for names from targets and files, which may contain any bytes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

// Copies to `out` as valid UTF-8 and returns the length. The JVM's modified UTF-8 is transcoded; NUL and whatever
// is not text become U+FFFD. Stops at the last whole character that fits with its terminator.
size_t text_clean(const char *bytes, size_t size, char *out, size_t capacity);

// Returns whether the bytes are ASCII without a NUL, as nearly every name is. Those need no text_clean.
bool text_is_ascii(const char *bytes, size_t size);

// Like text_clean, for a terminal: control and bidirectional-override characters are escaped, as \x1b or \u202e.
// Returns `out`.
char *text_printable(const char *text, char *out, size_t capacity);

// Returns whether valid UTF-8 starts with a C1 control character (U+0080 to U+009F), which some terminals obey.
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

static inline bool text_is_number(const char *text)
{
    return text[0] && !text[strspn(text, "0123456789")];
}

// What follows the last slash.
static inline const char *text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
