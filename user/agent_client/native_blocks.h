// weft's table of the sampled native memory that a JVM has not freed: blocks from malloc, and anonymous mappings. It
// turns the samples of the malloc hooks, and what their channel says of frees, into events. All of that is untrusted.
//
// A sample is taken in twice: when it arrives, in order of time, and again once its stack is known.
#pragma once

#include "agent/malloc_protocol.h"
#include "bpf/records.h"
#include "model/process_sink.h"

struct native_blocks;

// Borrows both pointers. Samples of any other session than `session` are ignored.
struct native_blocks *native_blocks__new(struct process_sink *emitter, const struct malloc_channel *channel,
                                         uint32_t session);
void native_blocks__free(struct native_blocks *blocks);

void native_blocks__take(struct native_blocks *blocks, const struct snapshot *snapshot);
void native_blocks__set_stack(struct native_blocks *blocks, const struct snapshot *snapshot,
                              const struct thread *thread, const struct stack *stack);
// Whether any sample still waits for its stack.
bool native_blocks__is_waiting(const struct native_blocks *blocks);
// Mappings in this range are the Java heap's, and are left out. No mapping is emitted before this has been called.
void native_blocks__set_heap(struct native_blocks *blocks, uint64_t start, uint64_t end);

// An estimate of the room that the unfreed blocks take in the arenas of glibc's malloc, and its standard error.
struct arena_use {
    double bytes, error;
};

struct arena_use native_blocks__arena_use(const struct native_blocks *blocks);

// Emits the new samples, and the frees up to `until_ns`. Unless `is_thorough`, it looks at the newest blocks only.
void native_blocks__poll(struct native_blocks *blocks, uint64_t until_ns, bool is_thorough);
// Emits a snapshot of the blocks that were allocated before `time_ns`. `last` marks the end of the recording.
void native_blocks__emit(struct native_blocks *blocks, uint64_t time_ns, bool last);
