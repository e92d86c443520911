// All that is known of one pc: what to call it, and how to get to its caller.
#pragma once

#include "base/array.h"
#include "frame/cursor.h"
#include "insn/sym_value.h"
#include "model/dictionary.h"

enum pc_kind {
    // First, so that a site of which nothing could be learned has no routes, and ends the walk.
    PC_CANDIDATES,      // the caller is at the end of the first of `candidates` that holds up
    PC_RULE,            // native code with call-frame information
    PC_FRAMED,          // a whole frame of `frame_bytes`
    PC_INTERPRETER,     // the frame says which method it is
    PC_ENTRY,           // where Java returns to the native code that called it
    PC_DEOPTIMISED,     // stands for a pc that is kept in the frame
    PC_FROZEN,          // the rest of a virtual thread's frames are in the heap
    PC_UNSUPPORTED_JVM, // Java code whose frames weft does not read
};

enum pc_flag {
    PC_AFTER_CALL = 1 << 0,     // can be a return address
    PC_CALLS_JAVA = 1 << 1,     // can be a Java method's return address
    PC_JAVA = 1 << 2,           // in a Java method
    PC_ENTERING = 1 << 3,       // in the interpreter's code that builds a frame
    PC_MAYBE_ROOT = 1 << 4,     // is not seen to return, so a null frame pointer ends the stack
    PC_UNNAMED = 1 << 5,        // has a marker among its frames
    PC_THREAD_START = 1 << 6,   // in a library that starts the JVM's threads
    PC_REBUILDS = 1 << 7,       // replaces a compiled frame with interpreted ones
    PC_REBUILT = 1 << 8,        // where such frames return to until they have been filled in
    PC_NOT_LOADED = 1 << 9,     // its library was still being read when the sample could wait no longer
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
    bool used; // since the last trim
    int32_t frame_bytes;
    uint32_t depth;
    struct blob *blob; // of the JVM's generated code; NULL for any other
    const struct rule *rule;
    uint64_t expires_ns; // for samples from then on; not for the JVM's code
    struct unwind_candidate *candidates;
    const struct frame **frames; // innermost first
};

// A site in the making.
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
