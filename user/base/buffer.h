// A growable byte buffer. A zeroed buffer is empty.
#pragma once

#include <stdint.h>

#include "base/array.h"

struct buffer {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
};

// Returns where up to `extra` bytes may be written. The caller adds what it wrote to `size`.
static inline uint8_t *buffer__room(struct buffer *buffer, size_t extra)
{
    buffer->bytes = array_with_room(buffer->bytes, &buffer->capacity, buffer->size + extra, 1);
    return buffer->bytes + buffer->size;
}

void buffer__append(struct buffer *buffer, const void *bytes, size_t size);
PRINTF_LIKE(2) void buffer__printf(struct buffer *buffer, const char *format, ...);
// Appends a word, in quotes unless a shell would take it as it is.
void buffer__shell_word(struct buffer *buffer, const char *word);
// The bytes as a C string, borrowed until the next change.
char *buffer__text(struct buffer *buffer);
void buffer__free(struct buffer *buffer);
