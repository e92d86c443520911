// Reading arm64 instructions from a file, and the few that native/ knows by sight.
#pragma once

#include "machine/a64.h"
#include "native/extent.h"

#define INSTRUCTION_BYTES ((uint64_t)A64_BYTES)

#define NOP 0xd503201fU
#define BTI_C 0xd503245fU
#define RET 0xd65f03c0U
#define SVC 0xd4000001U
#define BR_X16 0xd61f0200U
#define BR_X17 0xd61f0220U

// Outside the extent it is 0, which is no instruction.
static inline uint32_t instruction_at(const struct extent *code, uint64_t address)
{
    uint32_t word;
    return extent__read(code, address - code->address, &word, sizeof(word)) ? word : 0;
}

static inline uint64_t instruction_start(uint64_t address)
{
    return address - address % INSTRUCTION_BYTES;
}

// nop, bti, and those that sign or check a pointer in place.
static inline bool is_hint(uint32_t word)
{
    return (word & 0xfffff01f) == NOP;
}
