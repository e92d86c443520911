// Registers by their DWARF numbers, which call-frame information uses. x0 to x30 are 0 to 30.
#pragma once

enum {
    REGISTER_X0,
    REGISTER_X19 = 19, // the first that a callee must preserve
    REGISTER_FP = 29,
    REGISTER_LR,
    REGISTER_SP,
    REGISTER_PC,
    REGISTER_COUNT,
};

#define RED_ZONE_BYTES 0

#ifndef __bpf__
// With pointer authentication a return address carries a signature in the bits that addresses do not use. Which those
// are depends on how the kernel was built, and is the same for every process, so the CPU itself is asked to clear
// them: this is XPACLRI, which a CPU without the feature passes over.
static inline unsigned long without_signature(unsigned long address)
{
    register unsigned long link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link));
    return link;
}
#endif
