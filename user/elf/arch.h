// The ELF constants and the calling convention of the CPU that weft is built for.
#pragma once

#ifdef __aarch64__
#include "elf/arch_arm64.h"
#else
#include "elf/arch_x86_64.h"
#endif

// Whether a call leaves its return address in a register rather than on the stack.
#define HAS_LINK_REGISTER (CALL_PUSHES_BYTES == 0)

#define FRAME_RECORD_BYTES 16 // the return address and the frame pointer

#define SCRATCH_REGISTERS \
    (~(CALLEE_SAVED_REGISTERS | 1ULL << REGISTER_SP | 1ULL << REGISTER_PC | 1ULL << REGISTER_RETURN))
