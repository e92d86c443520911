// Helpers to fetch A64 (arm64) instructions and to extract their bit fields.
#pragma once

#include "insn/remote_mem.h"

#define A64_BYTES 4

// Returns 0, which is not a valid instruction, if the address cannot be read.
static inline uint32_t a64_at(struct remote_mem *remote, uint64_t address)
{
    return (uint32_t)remote_mem__int(remote, address);
}

static inline bool a64_is(uint32_t code, uint32_t mask, uint32_t bits)
{
    return (code & mask) == bits;
}

static inline uint32_t a64_field(uint32_t code, int high, int low)
{
    return code << (31 - high) >> (31 - high + low);
}

static inline int64_t a64_signed(uint32_t code, int high, int low)
{
    return (int32_t)(code << (31 - high)) >> (31 - high + low);
}

static inline bool a64_is_direct_call(uint32_t code)
{
    return a64_is(code, 0xfc000000, 0x94000000); // bl
}

static inline bool a64_is_call(uint32_t code)
{
    // Bl, or blr with or without pointer authentication.
    return a64_is_direct_call(code) || a64_is(code, 0xfefff000, 0xd63f0000);
}
