// Bounds-checked decoding of JFR's varints and strings, from bytes that may hold anything. A read past the end returns
// zero and sets the cursor's `failed` flag, so that a caller can check once after many reads.
#pragma once

#include <stddef.h>

#include "jfr/format.h"

struct jfr_cursor {
    const uint8_t *at, *end;
    bool failed;
};

static inline size_t cursor_left(const struct jfr_cursor *cursor)
{
    return cursor->end - cursor->at;
}

static inline void cursor_fail(struct jfr_cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
}

static inline void skip_bytes(struct jfr_cursor *cursor, uint64_t count)
{
    if (count <= cursor_left(cursor))
        cursor->at += count;
    else
        cursor_fail(cursor);
}

static inline uint8_t take_byte(struct jfr_cursor *cursor)
{
    if (__builtin_expect(cursor->at < cursor->end, 1))
        return *cursor->at++;
    cursor->failed = true;
    return 0;
}

static inline uint64_t take_varint(struct jfr_cursor *cursor)
{
    const uint8_t *at = cursor->at;
    uint64_t value = 0;
    for (int shift = 0; __builtin_expect(at < cursor->end, 1); shift += 7) {
        uint64_t byte = *at++;
        if (byte < 0x80 || shift == 56) {
            cursor->at = at;
            return value | byte << shift;
        }
        value |= (byte & 0x7f) << shift;
    }
    cursor_fail(cursor);
    return 0;
}

// Reads the length of a list whose items take at least a byte each. Fails if fewer bytes are left.
static inline size_t take_count(struct jfr_cursor *cursor)
{
    uint64_t count = take_varint(cursor);
    if (count <= cursor_left(cursor))
        return count;
    cursor_fail(cursor);
    return 0;
}

static inline void skip_string(struct jfr_cursor *cursor)
{
    switch (take_byte(cursor)) {
    case JFR_TAG_NULL:
    case JFR_TAG_EMPTY:
        break;
    case JFR_TAG_POOL:
        take_varint(cursor);
        break;
    case JFR_TAG_UTF8:
    case JFR_TAG_LATIN1:
        skip_bytes(cursor, take_varint(cursor));
        break;
    case JFR_TAG_UTF16:
        for (size_t count = take_count(cursor); count; count--)
            take_varint(cursor);
        break;
    default:
        cursor_fail(cursor);
    }
}

// Reads a string that is neither null nor in a pool, from after its tag. Writes it to `out` in a form that text_clean
// accepts, cut to fit and not terminated. Returns its length.
static inline size_t take_text(struct jfr_cursor *cursor, uint8_t tag, char *out, size_t capacity)
{
    size_t length = 0;
    for (size_t count = tag == JFR_TAG_EMPTY ? 0 : take_count(cursor); count; count--) {
        uint16_t unit = tag == JFR_TAG_UTF16 ? take_varint(cursor) : take_byte(cursor);
        if (length + 3 > capacity)
            continue;
        if (unit < 0x80 || tag == JFR_TAG_UTF8) {
            out[length++] = (char)unit;
            continue;
        }
        if (unit >= 0x800)
            out[length++] = (char)(0xe0 | unit >> 12);
        out[length++] = (char)(unit >= 0x800 ? 0x80 | (unit >> 6 & 0x3f) : 0xc0 | unit >> 6);
        out[length++] = (char)(0x80 | (unit & 0x3f));
    }
    return length;
}
