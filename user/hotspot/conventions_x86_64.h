// HotSpot's registers and frame slots on x86-64. Include conventions.h, not this file.
#pragma once

enum { SLOT_CALL_WRAPPER = -6, SLOT_BYTECODE = -8 };

#define DEOPT_CALL_BYTES 5

#define REGISTER_THREAD REGISTER_R15
#define REGISTER_METHOD REGISTER_RBX
#define REGISTER_BYTECODE REGISTER_R13
#define REGISTER_THROWING_PC REGISTER_RDX                               // the exception's pc, on the way to its handler
#define KEPT_BY_STUBS (1U << REGISTER_BYTECODE | 1U << REGISTER_THREAD) // a stub may preserve these for its caller

#define FRAMES_OVERLAP false

// The register that passes the sender's sp to interpreted code, whose frame extends the caller's.
static inline int caller_sp_register(__attribute__((unused)) const struct vm_offsets *offsets)
{
    return REGISTER_R13;
}

static inline uint64_t tls_pointer_of(__attribute__((unused)) struct remote_mem *remote, uint64_t pthread)
{
    return pthread;
}
