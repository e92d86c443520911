// The procedure call standard for arm64.
#pragma once

#include <elf.h>

#include "bpf/records.h"

#define MACHINE_ELF EM_AARCH64
#define MACHINE_JUMP_SLOT R_AARCH64_JUMP_SLOT
#define MACHINE_GLOB_DAT R_AARCH64_GLOB_DAT
#define MACHINE_IRELATIVE R_AARCH64_IRELATIVE
// $x and $d, which say where code and data start, and are no names.
#define HAS_MAPPING_SYMBOLS true
#define CFI_MAY_BE_SYNCHRONOUS true // see sync_cfi.h

#define CALLEE_SAVED_REGISTERS ((1U << (REGISTER_FP + 1)) - (1U << REGISTER_X19))

#define REGISTER_RETURN REGISTER_LR // by which call-frame information means the return address
#define REGISTER_RESULT REGISTER_X0 // of a system call
#define CALL_PUSHES_BYTES 0
#define CALL_ALIGNMENT 16

// How the names start of the kernel's functions that an interrupt enters by.
#define INTERRUPT_ENTRY_PREFIX "el1h_64_"
