// ELF constants and the System V calling convention for x86-64. Include arch.h, not this file.
#pragma once

#include <elf.h>

#include "bpf/records.h"

#define MACHINE_ELF EM_X86_64
#define MACHINE_JUMP_SLOT R_X86_64_JUMP_SLOT
#define MACHINE_GLOB_DAT R_X86_64_GLOB_DAT
#define MACHINE_IRELATIVE R_X86_64_IRELATIVE
#define MACHINE_TLS_OFFSET R_X86_64_TPOFF64
#define MACHINE_TLS_MODULE R_X86_64_DTPMOD64
#define MACHINE_TLS_DESCRIPTOR R_X86_64_TLSDESC
#define HAS_MAPPING_SYMBOLS false
#define CFI_MAY_BE_SYNCHRONOUS false

#define CALLEE_SAVED_REGISTERS                                                                          \
    (1 << REGISTER_RBX | 1 << REGISTER_FP | 1 << REGISTER_R12 | 1 << REGISTER_R13 | 1 << REGISTER_R14 | \
     1 << REGISTER_R15)

#define REGISTER_RETURN REGISTER_PC  // the CFI column of the return address
#define REGISTER_RESULT REGISTER_RAX // holds a system call's result
#define CALL_PUSHES_BYTES 8
#define CALL_ALIGNMENT 16

// Thread-local storage lies below the TLS pointer. The other two are where a C library keeps the pointer to the dynamic
// thread vector.
#define TLS_HEADER_BYTES 0
#define GLIBC_THREAD_VECTOR 8
#define MUSL_THREAD_VECTOR 8

// The prefix of the kernel functions through which an interrupt enters.
#define INTERRUPT_ENTRY_PREFIX "asm_"
