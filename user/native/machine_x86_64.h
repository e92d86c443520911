// The System V ABI for x86-64.
#pragma once

#include <elf.h>

#include "bpf/records.h"

#define MACHINE_ELF EM_X86_64

#define CALLEE_SAVED_REGISTERS                                                                          \
    (1 << REGISTER_RBX | 1 << REGISTER_FP | 1 << REGISTER_R12 | 1 << REGISTER_R13 | 1 << REGISTER_R14 | \
     1 << REGISTER_R15)

#define SCRATCH_REGISTERS (~(CALLEE_SAVED_REGISTERS | 1U << REGISTER_SP | 1U << REGISTER_PC))

#define REGISTER_RESULT REGISTER_RAX // of a system call
#define CALL_PUSHES_BYTES 8
#define CALL_ALIGNMENT 16
#define FRAME_RECORD_BYTES 16 // the return address and the frame pointer
