// HotSpot's registers and frame slots on arm64. Include conventions.h, not this file.
#pragma once

enum { SLOT_CALL_WRAPPER = -8, SLOT_BYTECODE = -9 };

#define DEOPT_CALL_BYTES 4 // as long as the code cache is small enough for a single bl to reach

#define REGISTER_THREAD 28
#define REGISTER_METHOD 12
#define REGISTER_BYTECODE 22
#define REGISTER_THROWING_PC 3    // the exception's pc, on the way to its handler
#define KEPT_BY_STUBS 0x1ff80000U // x19 to x28: registers that a stub may preserve for its caller

// An interpreted method keeps sp below its largest possible expression stack, and an interpreted callee builds its
// frame in the unused part. So the caller's sp can lie below the callee's frame.
#define FRAMES_OVERLAP true

// The register that passes the sender's sp to interpreted code, whose frame extends the caller's.
static inline int caller_sp_register(const struct vm_offsets *offsets)
{
    return offsets->release >= JDK_CALLER_SP_IN_X19 ? 19 : 13;
}

// Finds a thread's TLS pointer from its pthread_t. It is the end of glibc's struct pthread, whose size differs by
// release. The word there points to the thread's DTV, whose first entry points just past the TLS pointer, so search for
// that pattern. Returns 0 if it is not found, as with musl.
static inline uint64_t tls_pointer_of(struct remote_mem *remote, uint64_t pthread)
{
    enum { ALIGNMENT = 16, MAX_DISTANCE = 4096, FIRST_ENTRY = 16, CLOSE = 256 };
    for (uint64_t tls = pthread + ALIGNMENT; pthread && tls - pthread < MAX_DISTANCE; tls += ALIGNMENT) {
        uint64_t table = remote_mem__word(remote, tls);
        if (table && table - pthread > MAX_DISTANCE &&
            remote_mem__word(remote, table + FIRST_ENTRY) - tls - ALIGNMENT < CLOSE)
            return tls;
    }
    return 0;
}
