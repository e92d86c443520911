// ELF constants and the procedure call standard (AAPCS64) for arm64. Include arch.h, not this file.
#pragma once

#include <elf.h>

#include "bpf/records.h"

#define MACHINE_ELF EM_AARCH64
#define MACHINE_JUMP_SLOT R_AARCH64_JUMP_SLOT
#define MACHINE_GLOB_DAT R_AARCH64_GLOB_DAT
#define MACHINE_IRELATIVE R_AARCH64_IRELATIVE
#define MACHINE_TLS_OFFSET R_AARCH64_TLS_TPREL
#define MACHINE_TLS_MODULE R_AARCH64_TLS_DTPMOD
#define MACHINE_TLS_DESCRIPTOR R_AARCH64_TLSDESC
// The mapping symbols $x and $d mark where code and data start. They name no function.
#define HAS_MAPPING_SYMBOLS true
#define CFI_MAY_BE_SYNCHRONOUS true // see sync_cfi.h

#define CALLEE_SAVED_REGISTERS ((1U << (REGISTER_FP + 1)) - (1U << REGISTER_X19))

#define REGISTER_RETURN REGISTER_LR // the CFI column of the return address
#define REGISTER_RESULT REGISTER_X0 // holds a system call's result
#define CALL_PUSHES_BYTES 0
#define CALL_ALIGNMENT 16

// Thread-local storage follows a header at the TLS pointer. The other two are where a C library keeps the pointer to
// the dynamic thread vector.
#define TLS_HEADER_BYTES 16
#define GLIBC_THREAD_VECTOR 0
#define MUSL_THREAD_VECTOR (-8)

// The prefix of the kernel functions through which an interrupt enters.
#define INTERRUPT_ENTRY_PREFIX "el1h_64_"
