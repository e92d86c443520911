// The protocol between weft and the malloc hooks, which the agent's library installs when it is loaded with the option
// MALLOC_OPTION. They need no JVMTI environment, and share nothing with the rest of the agent.
//
// A sampled allocation calls an empty function on which weft has put a uprobe, so BPF takes its stack. Frees raise no
// probe: they are written to a sealed memfd, where none can be lost, and where weft still finds them after the JVM has
// been killed. weft uses only the hooks of its own build, so this layout may change from one build to the next.
#pragma once

#include "agent/protocol.h"

#define MALLOC_CHANNEL_NAME "weft-malloc"
// With =PID, the JVM's start waits for that weft to begin its session.
#define MALLOC_OPTION "nativemem"

#define MALLOC_SLOTS 65536U
#define MALLOC_UNMAPS 16384U
#define MALLOC_NO_SLOT UINT32_MAX

enum malloc_call { CALL_MALLOC, CALL_CALLOC, CALL_REALLOC, CALL_ALIGNED, CALL_NEW, CALL_MMAP, CALL_MREMAP, CALL_COUNT };

// The probe's argument points to one of these, on the thread's stack.
struct malloc_sample {
    uint32_t session;
    uint32_t call; // enum malloc_call
    uint64_t address, size;
    uint64_t weight;      // the bytes that it stands for
    uint64_t serial;      // of a block in its slot; for a mapping, the number of unmaps that were logged before it
    uint64_t old_address; // CALL_MREMAP
    uint32_t slot, unused;
};

// A sampled block. A slot gets its new `serial` before its `lifetime_ns` is cleared, so a reader goes the other way.
struct malloc_slot {
    _Atomic uint64_t serial;
    _Atomic uint64_t lifetime_ns; // 0 until the block is freed
    _Atomic uint64_t allocated_ns;
};

// An entry of the log of munmap, mremap and MAP_FIXED. Its place is taken before the call, and filled in afterwards.
struct malloc_unmap {
    _Atomic uint64_t position;      // its own, plus 1; set last
    _Atomic uint64_t start, length; // the length is 0 if the call failed
};

enum hook_family { FAMILY_MALLOC, FAMILY_MMAP, FAMILY_COUNT };

// Why a family of functions is not hooked.
enum hook_problem {
    HOOK_OK,
    HOOK_NOT_IMPORTED, // the JVM does not reach the functions through imports that all lead to one library
    HOOK_REDIRECTED,   // something else has changed the imports
    HOOK_PROTECTED,    // an import could not be made writable
};

struct malloc_header {
    _Atomic uint32_t magic; // WIRE_MAGIC; set last
    uint8_t build_id[WIRE_BUILD_ID_BYTES];
    uint32_t pid; // a forked child inherits the memfd, but not the thread that serves it
    _Atomic uint32_t awaits_launcher;
    uint64_t probe_address;

    // From weft, which holds the locks of enum wire_lock. To start a session it sets `interval`, and then `wanted` to a
    // new number. To end it, it sets `wanted` to 0. It bumps the futex `wakeups` after either.
    _Atomic uint32_t wanted, wakeups, weft_pid;
    _Atomic uint64_t interval;

    // From the hooks. `session` is set once they are in place, and is 0 once they have been removed.
    _Atomic uint32_t session;
    _Atomic uint32_t problems[FAMILY_COUNT]; // enum hook_problem
    char culprit[128];                       // the library that the latest problem is about
    _Atomic uint64_t used_bytes, free_bytes; // by the allocator's own count; 0 if it gives none
    _Atomic uint64_t unmap_count;
};

struct malloc_channel {
    struct malloc_header header;
    struct malloc_unmap unmaps[MALLOC_UNMAPS];
    struct malloc_slot slots[MALLOC_SLOTS];
};
