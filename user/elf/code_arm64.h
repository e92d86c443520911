// Reads arm64 instructions from an ELF file, and recognizes those that matter in PLT entries, prologues and epilogues.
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

// Outside the range, returns 0, which is not a valid instruction.
static inline uint32_t instruction_at(const struct file_range *code, uint64_t address)
{
    uint32_t word;
    return file_range__read(code, address - code->address, &word, sizeof(word)) ? word : 0;
}

static inline uint64_t instruction_start(uint64_t address)
{
    return address - address % INSTRUCTION_BYTES;
}

// nop, bti, and the instructions that sign or authenticate a pointer in place.
static inline bool is_hint(uint32_t word)
{
    return (word & 0xfffff01f) == NOP;
}

// `sub sp, sp, imm` or `sub sp, sp, reg`, or a store that pre-decrements sp.
static inline bool makes_frame(uint32_t word)
{
    return (word & 0xff8003ff) == 0xd10003ff || (word & 0xffe003ff) == 0xcb2003ff ||
           (word & 0x3be003e0) == 0x29a003e0 || (word & 0x3bf00fe0) == 0x38100fe0;
}

// The amount that `add sp, sp, imm` adds, or 0 for any other instruction.
static inline int32_t stack_release(uint32_t word)
{
    return (word & 0xff8003ff) == 0x910003ff ? (int32_t)((word >> 10 & 0xfff) << (word >> 22 & 1 ? 12 : 0)) : 0;
}

// A load that post-increments sp.
static inline bool pops(uint32_t word)
{
    return (word & 0x3be003e0) == 0x28c003e0 || (word & 0x3b700fe0) == 0x384007e0;
}
