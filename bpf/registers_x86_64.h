// x86-64's registers by their DWARF numbers, which call-frame information uses.
#pragma once

enum {
    REGISTER_RAX,
    REGISTER_RDX,
    REGISTER_RCX,
    REGISTER_RBX,
    REGISTER_RSI,
    REGISTER_RDI,
    REGISTER_FP,
    REGISTER_SP,
    REGISTER_R8,
    REGISTER_R9,
    REGISTER_R10,
    REGISTER_R11,
    REGISTER_R12,
    REGISTER_R13,
    REGISTER_R14,
    REGISTER_R15,
    REGISTER_PC,
    REGISTER_COUNT,
};

#define REGISTER_FIRST_ARGUMENT REGISTER_RDI
#define RED_ZONE_BYTES 128 // what a leaf function may use below the stack pointer
