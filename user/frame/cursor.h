// The unwind cursor: the registers of the frame being unwound, and bounds-checked access to the stack bytes that BPF
// copied into the snapshot.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "bpf/records.h"

struct stack_bytes {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
};

struct cursor {
    uint64_t registers[REGISTER_COUNT];
    uint64_t known; // a bit for each register whose value is known in this frame
    // True if the pc is where the sample or a signal interrupted the thread, false if it is a return address.
    bool interrupted;
};

static inline bool stack_bytes__word(const struct stack_bytes *stack, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - stack->address;
    if (offset > stack->size || stack->size - offset < sizeof(*word))
        return false;
    memcpy(word, stack->bytes + offset, sizeof(*word));
    return true;
}

static inline bool cursor__knows(const struct cursor *cursor, int number)
{
    return cursor->known >> number & 1;
}
