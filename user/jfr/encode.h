// Encoding of JFR's varints, strings and records into a buffer.
#pragma once

#include <string.h>

#include "base/buffer.h"
#include "jfr/format.h"

#define MAX_VARINT_BYTES 9

// A varint has seven bits in each byte, lowest first, but eight in its ninth byte. Returns the size.
static inline size_t encode_varint(uint8_t *out, uint64_t value)
{
    size_t size = 0;
    for (; value >= 0x80 && size < MAX_VARINT_BYTES - 1; value >>= 7)
        out[size++] = (uint8_t)(value | 0x80);
    out[size] = (uint8_t)value;
    return size + 1;
}

static inline void put_varint(struct buffer *out, uint64_t value)
{
    size_t size = encode_varint(buffer__room(out, MAX_VARINT_BYTES), value);
    out->size += size;
}

// Strings are always written as UTF-8, even if empty. That is the only form that every reader accepts everywhere.
static inline void put_string(struct buffer *out, const char *text, size_t length)
{
    put_varint(out, text ? JFR_TAG_UTF8 : JFR_TAG_NULL);
    if (!text)
        return;
    put_varint(out, length);
    buffer__append(out, text, length);
}

// Returns the record's offset, to be passed to end_record.
static inline size_t begin_record(struct buffer *out, uint64_t type)
{
    size_t start = out->size;
    put_varint(out, 0);
    put_varint(out, type);
    return start;
}

// A record starts with its size, which includes the size field itself. begin_record left one byte for it, so the body
// of a larger record is moved.
static inline void end_record(struct buffer *out, size_t start)
{
    size_t body = out->size - start - 1, width = 1;
    while ((body + width) >> 7 * width)
        width++;
    if (width > 1) {
        buffer__room(out, width);
        memmove(out->bytes + start + width, out->bytes + start + 1, body);
        out->size += width - 1;
    }
    encode_varint(out->bytes + start, body + width);
}
