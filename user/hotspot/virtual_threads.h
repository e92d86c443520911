// Reads virtual threads from the Java heap: what they wait for, their names, and copies of their frozen frames in the
// form that BPF gives them (struct snapshot). This serves for the threads that BPF cannot reach: those that are not
// mounted, and those whose carrier stays blocked.
#pragma once

#include "base/buffer.h"
#include "hotspot/jvm.h"

// Whether a virtual thread was mounted. The JVM's own threads have other data in this word, which in a JavaThread
// points into its stack.
static inline bool snapshot_has_continuation(const struct snapshot *snapshot)
{
    return snapshot->jvm.of_thread[WORD_CONTINUATION] - snapshot->stack_address < snapshot->stack_size;
}

// Within a transaction: copies a java.lang.Thread's id and name.
void sampled_thread__read(struct sampled_thread *thread, struct java_heap *heap, uint64_t object);

// For a snapshot of the task scan, which shows a blocked carrier. Appends a copy to `out`, with the virtual thread and
// its frozen frames added. Returns false, and appends nothing, if the carrier has moved on or the heap is in doubt.
bool virtual_thread_complete_snapshot(struct jvm *jvm, const struct snapshot *snapshot, struct buffer *out);

// What an unmounted thread is doing, as far as VirtualThread.state tells.
enum unmounted_state {
    UNMOUNTED_NO, // it is mounted, or has ended, or is no virtual thread
    UNMOUNTED_PARKED,
    UNMOUNTED_BLOCKED, // on a monitor
    UNMOUNTED_RUNNABLE,
    UNMOUNTED_STARTED,  // runnable, and has never run, so it has no frames
    UNMOUNTED_CHANGING, // it was mounted or woken each time that weft read it
};

// The values of VirtualThread.state, which differ between releases and updates.
struct unmounted_states {
    uint8_t by_value[32]; // enum unmounted_state
    uint32_t indefinite;  // a bit for each value that is a wait for a lock without a timeout
};

// Within a transaction: returns false if the JVM has never started a virtual thread.
bool unmounted_states__read(struct unmounted_states *states, struct java_heap *heap);
// Within a transaction: the state of a VirtualThread. `is_indefinite` may be NULL.
enum unmounted_state unmounted_states__of(const struct unmounted_states *states, struct java_heap *heap,
                                          uint64_t object, bool *is_indefinite);
// Within a transaction. If the thread is unmounted, appends a snapshot of it to `out`, padded to 8 bytes. The record
// and the JVM's state are those of `common`.
enum unmounted_state virtual_thread_read_unmounted(struct jvm *jvm, const struct unmounted_states *states,
                                                   uint64_t object, const struct snapshot *common, struct buffer *out);
