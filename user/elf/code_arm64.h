// Reading arm64 instructions from a file, and the few that native/ knows by sight.
#pragma once

#include "elf/file_range.h"
#include "insn/a64.h"

#define INSTRUCTION_BYTES ((uint64_t)A64_BYTES)

#define NOP 0xd503201fU
#define BTI_C 0xd503245fU
#define RET 0xd65f03c0U
#define SVC 0xd4000001U
#define BR_X16 0xd61f0200U
#define BR_X17 0xd61f0220U

// Outside the extent it is 0, which is no instruction.
static inline uint32_t instruction_at(const struct file_range *code, uint64_t address)
{
    uint32_t word;
    return file_range__read(code, address - code->address, &word, sizeof(word)) ? word : 0;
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

// sub sp, sp, number or register; or a store that moves sp down first.
static inline bool makes_frame(uint32_t word)
{
    return (word & 0xff8003ff) == 0xd10003ff || (word & 0xffe003ff) == 0xcb2003ff ||
           (word & 0x3be003e0) == 0x29a003e0 || (word & 0x3bf00fe0) == 0x38100fe0;
}

// What `add sp, sp, number` adds, or 0 for another instruction.
static inline int32_t stack_release(uint32_t word)
{
    return (word & 0xff8003ff) == 0x910003ff ? (int32_t)((word >> 10 & 0xfff) << (word >> 22 & 1 ? 12 : 0)) : 0;
}

// A load that moves sp up afterwards.
static inline bool pops(uint32_t word)
{
    return (word & 0x3be003e0) == 0x28c003e0 || (word & 0x3b700fe0) == 0x384007e0;
}
