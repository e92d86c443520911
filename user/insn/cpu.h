// What a walk has to know of the CPU, besides its registers.
#pragma once

#include <stdint.h>

// With arm64's pointer authentication a return address carries a signature in the bits that addresses do not use.
// Which those are depends on how the kernel was built, and is the same for every process, so the CPU itself is asked
// to clear them: this is XPACLRI, which a CPU without the feature passes over.
static inline uint64_t code_address(uint64_t word)
{
#ifdef __aarch64__
    register uint64_t link __asm__("x30") = word;
    __asm__("hint #7" : "+r"(link));
    return link;
#else
    return word;
#endif
}
