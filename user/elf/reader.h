// Reads numbers from bytes in memory. Past the end it yields zeros and sets `failed`, so callers check once.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct reader {
    const uint8_t *next, *end;
    bool failed;
};

static inline void reader__skip(struct reader *reader, uint64_t size)
{
    reader->failed |= size > (uint64_t)(reader->end - reader->next);
    reader->next = reader->failed ? reader->end : reader->next + size;
}

// A little-endian number of up to 8 bytes.
static inline uint64_t reader__fixed(struct reader *reader, size_t size)
{
    const uint8_t *start = reader->next;
    uint64_t number = 0;
    reader__skip(reader, size);
    if (!reader->failed)
        memcpy(&number, start, size);
    return number;
}

// An unsigned LEB128. It also skips a signed one.
static inline uint64_t reader__varying(struct reader *reader)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint64_t byte = reader__fixed(reader, 1);
        number |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return number;
    }
    reader->failed = true;
    return 0;
}
