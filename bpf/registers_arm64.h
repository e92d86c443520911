// arm64's registers by their DWARF numbers, which call-frame information uses. x0 to x30 are 0 to 30.
#pragma once

enum {
    REGISTER_X0,
    REGISTER_X19 = 19, // the first callee-saved register
    REGISTER_FP = 29,
    REGISTER_LR,
    REGISTER_SP,
    REGISTER_PC,
    REGISTER_COUNT,
};

#define REGISTER_FIRST_ARGUMENT REGISTER_X0
// The ABI has no red zone, but Go keeps its caller's frame pointer just below the stack pointer.
#define RED_ZONE_BYTES 64
