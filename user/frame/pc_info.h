// The unwind and symbol data of one pc: which frames to show for it, and how to step to its caller. The code in
// hotspot/ and unwind/ computes a pc_info once, and unwind/pc_cache.h keeps it for later samples.
#pragma once

#include "base/array.h"
#include "frame/cursor.h"
#include "insn/sym_value.h"
#include "model/dictionary.h"

// How to step from a pc to its caller.
enum pc_kind {
    // This kind is zero, so that a zeroed pc_info has no candidates and ends the walk.
    PC_CANDIDATES,      // try each of `candidates` until one leads to a plausible caller
    PC_RULE,            // native code: apply `rule`, which comes from call-frame information (CFI)
    PC_FRAMED,          // a complete frame of `frame_bytes`, as compiled Java code has at a call
    PC_INTERPRETER,     // an interpreted frame; its slots give the method and the bytecode
    PC_ENTRY,           // the return address in HotSpot's call stub, through which native code calls Java
    PC_DEOPTIMIZED,     // an nmethod's deoptimization handler; the original pc is saved in the frame
    PC_FROZEN,          // a continuation stub; the virtual thread's other frames are frozen in the heap
    PC_UNSUPPORTED_JVM, // Java code whose frames weft does not read
};

enum pc_flag {
    PC_AFTER_CALL = 1 << 0,     // a valid return address
    PC_CALLS_JAVA = 1 << 1,     // a valid return address for a Java callee
    PC_JAVA = 1 << 2,           // in a Java method
    PC_ENTERING = 1 << 3,       // in the interpreter's method entry, which builds the frame
    PC_MAYBE_ROOT = 1 << 4,     // no path to a return was found, so a null frame pointer ends the stack
    PC_UNNAMED = 1 << 5,        // `frames` contains a marker frame
    PC_THREAD_START = 1 << 6,   // in a library that starts the JVM's threads
    PC_REBUILDS = 1 << 7,       // in a deoptimization stub, which replaces a compiled frame with interpreted ones
    PC_REBUILT = 1 << 8,        // the return address of those interpreted frames until the JVM has filled them in
    PC_NOT_LOADED = 1 << 9,     // the pc's library was still loading when the sample could wait no longer
    PC_SUBFRAME = 1 << 10,      // the interpreter has pushed a frame record inside its frame, around a call
    PC_AFTER_SYSCALL = 1 << 11, // just past a system call instruction
};

#define PC_MAX_CANDIDATES 4

struct blob;
struct rule;

struct pc_info {
    enum pc_kind kind;
    uint16_t flags;
    uint8_t candidate_count;
    bool used; // used since the last trim
    int32_t frame_bytes;
    uint32_t depth;
    uint32_t locking_frame; // as in `struct walk`, but among `frames`
    struct blob *blob;      // the code blob, for the JVM's generated code; otherwise NULL
    const struct rule *rule;
    uint64_t expires_ns; // native code only: samples from this time on must not use the entry
    struct unwind_candidate *candidates;
    const struct frame **frames; // innermost first
};

// A pc_info under construction, with room for its candidates and frames.
struct pc_info_builder {
    struct pc_info pc_info;
    struct unwind_candidate candidates[PC_MAX_CANDIDATES];
    ARRAY(const struct frame *) frames;
};

static inline void pc_info_builder__add_candidate(struct pc_info_builder *builder, struct unwind_candidate candidate)
{
    builder->pc_info.kind = PC_CANDIDATES;
    bool skip = !candidate.pc.base || !candidate.sp.base || builder->pc_info.candidate_count == PC_MAX_CANDIDATES;
    for (int i = 0; i < builder->pc_info.candidate_count; i++)
        skip |= memcmp(&builder->candidates[i], &candidate, sizeof(candidate)) == 0;
    if (!skip)
        builder->candidates[builder->pc_info.candidate_count++] = candidate;
}
