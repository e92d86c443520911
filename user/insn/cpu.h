// Turns a saved return address into a plain code address, by stripping arm64's pointer authentication code (PAC).
#pragma once

#include <stdint.h>

// Which bits hold the PAC depends on the kernel's configuration, but is the same for every process. So weft's own CPU
// strips it, with XPACLRI, which is a no-op on a CPU without pointer authentication.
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
