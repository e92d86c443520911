// See conventions.h.
#pragma once

enum { SLOT_CALL_WRAPPER = -8, SLOT_BYTECODE = -9 };

#define DEOPT_CALL_BYTES 4 // where the code cache is small enough for one instruction to reach

#define REGISTER_THREAD 28
#define REGISTER_METHOD 12
#define REGISTER_BYTECODE 22
#define REGISTER_THROWING_PC 3    // on the way to an exception handler
#define KEPT_BY_STUBS 0x1ff80000U // that a caller may need: x19 to x28

// An interpreted method keeps sp below the most that it can ever push, and an interpreted callee builds its frame in
// what is unused of that. So the caller's sp can lie below the callee's frame.
#define FRAMES_OVERLAP true

// In a call to interpreted code, whose frame extends the caller's.
static inline int caller_sp_register(const struct vm_offsets *offsets)
{
    return offsets->release >= JDK_CALLER_SP_IN_X19 ? 19 : 13;
}

// A thread's TLS pointer is where glibc's record of it ends, and the size of that differs by release. It points to the
// table of the thread's TLS blocks, of which the first follows close behind. 0 if there is no such place, as in musl.
static inline uint64_t tls_pointer_of(struct remote_mem *remote, uint64_t pthread)
{
    enum { ALIGNMENT = 16, FARTHEST = 4096, FIRST_ENTRY = 16, CLOSE = 256 };
    for (uint64_t tls = pthread + ALIGNMENT; pthread && tls - pthread < FARTHEST; tls += ALIGNMENT) {
        uint64_t table = remote_mem__word(remote, tls);
        if (table && table - pthread > FARTHEST &&
            remote_mem__word(remote, table + FIRST_ENTRY) - tls - ALIGNMENT < CLOSE)
            return tls;
    }
    return 0;
}
