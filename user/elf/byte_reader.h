// A bounds-checked reader of numbers from a byte buffer. Past the end it returns zeros and sets `failed`, so callers
// need to check only once.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct byte_reader {
    const uint8_t *next, *end;
    bool failed;
};

static inline void byte_reader__skip(struct byte_reader *reader, uint64_t size)
{
    reader->failed |= size > (uint64_t)(reader->end - reader->next);
    reader->next = reader->failed ? reader->end : reader->next + size;
}

// Reads a little-endian number of up to 8 bytes.
static inline uint64_t byte_reader__fixed(struct byte_reader *reader, size_t size)
{
    const uint8_t *start = reader->next;
    uint64_t number = 0;
    byte_reader__skip(reader, size);
    if (!reader->failed)
        memcpy(&number, start, size);
    return number;
}

// Reads an unsigned LEB128. It can also be used to skip a signed one.
static inline uint64_t byte_reader__uleb128(struct byte_reader *reader)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint64_t byte = byte_reader__fixed(reader, 1);
        number |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return number;
    }
    reader->failed = true;
    return 0;
}
