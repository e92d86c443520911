// The per-process unwinder: unwinds and symbolizes snapshots (the registers and stack bytes that BPF copied) into mixed
// stacks of kernel, native and Java frames. It also detects whether the process is a JVM that weft can read.
#pragma once

#include "base/workers.h"
#include "bpf/records.h"
#include "host/target.h"
#include "model/process_sink.h"
#include "symbols/kernel_symbols.h"

// What all unwinders of a recording share: the library cache, the kernel's symbols and scratch space.
struct unwind_shared;

struct unwind_options {
    size_t max_frames;
    bool skip_java; // the agent supplies Java frames, so stop at the first one, as for an unsupported JVM
    bool no_kernel; // there are no samples from BPF, so the kernel's symbols are not needed
    struct kernel_namer kernel_namer;
};

// Free the result only after the loaders have been drained and the mapped files freed.
struct unwind_shared *unwind_shared__new(struct dictionary *dict, struct workers *loaders,
                                         struct unwind_options options);
void unwind_shared__free(struct unwind_shared *shared);
struct library_cache *unwind_shared__library_cache(const struct unwind_shared *shared);

enum walk_outcome {
    WALK_WHOLE,      // reached the thread's root with every frame named
    WALK_INCOMPLETE, // a marker frame in the stack says why
    WALK_AT_JAVA,    // complete up to the first Java frame; a marker frame stands in for the rest
    WALK_PENDING,    // a library or the JVM's tables are still loading; there is no stack yet
};

// One snapshot to unwind, and the result.
struct walk {
    const struct snapshot *snapshot;
    bool last_chance;          // the sample cannot wait any longer, so never answer WALK_PENDING
    struct process_sink *sink; // makes the stack, if the unwinder has no sink of its own

    enum walk_outcome outcome;
    const struct stack *stack;
    // Where a monitor pins a virtual thread: the index of the innermost frame that holds one, plus 1. Otherwise 0.
    size_t locking_frame;
    uint64_t stack_end; // if the walk reached the root, it needed nothing at or above this address; otherwise 0
};

struct unwinder;

// Borrows all three arguments. This is cheap, because most processes on a host are never sampled.
struct unwinder *unwinder__new(struct unwind_shared *shared, const struct target_view *target,
                               struct process_sink *sink);
// An unwinder for unwinder__jvm and for the agent's copies of stacks, where no sampler reads the JVM. It says nothing
// in the recording, and reads the JVM in spite of `skip_java`.
struct unwinder *unwinder__new_reader(struct unwind_shared *shared, const struct target_view *target);
void unwinder__free(struct unwinder *unwinder);

// Prepares for samples: if the target is a JVM, loads libjvm and reads its VMStructs. Returns false while that is in
// progress, as during the JVM's start-up. Call it again until it returns true, and whenever the target has new
// mappings.
bool unwinder__prepare(struct unwinder *unwinder);

// Unwinds a batch of snapshots, given oldest first. If every pc is cached, this costs at most one read of the target.
// A SNAPSHOT_AT_ANCHOR gives the stack that JVMTI would: only Java frames, all typed as compiled.
void unwinder__walk(struct unwinder *unwinder, struct walk *walks, size_t count);

// The JVM fields that BPF should copy with each snapshot. NULL if there are none, or they are not known yet.
const struct jvm_offsets *unwinder__jvm_offsets(const struct unwinder *unwinder);
// NULL unless the target is a JVM that weft can read, and has started. Valid until the next prepare or walk.
struct jvm *unwinder__jvm(const struct unwinder *unwinder);
// Whether the target is a JVM whose memory weft cannot read, or was told not to.
bool unwinder__is_unsupported_jvm(const struct unwinder *unwinder);
// When a sample last hit JVM code that was not cached, and so needed a read of the JVM's memory. 0 if none has.
uint64_t unwinder__new_code_ns(const struct unwinder *unwinder);
// When the JVM last freed classes or running code: 0 if it never has, and now if that cannot be told.
uint64_t unwinder__unloading_ns(const struct unwinder *unwinder);
// True if the JVM has recently unloaded classes or freed code. Its samples should then be unwound without delay.
bool unwinder__needs_fast_poll(const struct unwinder *unwinder);
// Evicts cache entries that no sample has used since the last trim, if a trim is due. Call it between chunks.
void unwinder__trim(struct unwinder *unwinder, bool memory_is_short);
