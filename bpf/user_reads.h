// What a snapshot reads from the target's memory besides the stack. BPF and weft share this, because before Linux 5.18
// BPF can read only the current task's memory, so that the task scan leaves these reads to weft.
#pragma once

#include "records.h"

// <linux/futex.h> needs the C library's headers.
#define FUTEX_WAIT 0
#define FUTEX_COMMAND_MASK 0x7f

static inline __attribute__((always_inline, unused)) bool has_jvm_offsets(const struct target_entry *entry)
{
    return entry->jvm_offsets.thread_slot || entry->jvm_offsets.global_addresses[0];
}

// `time` is the timespec that was passed to the futex operation.
static inline __attribute__((always_inline, unused)) __u64 futex_timeout_ns(__u32 operation, const __u64 time[2],
                                                                            __u64 since_ns)
{
    __u64 ns = time[0] * 1000000000 + time[1];
    return (operation & FUTEX_COMMAND_MASK) == FUTEX_WAIT ? ns : ns > since_ns ? ns - since_ns : 1;
}

// Fills in `snapshot->jvm`. It is a macro because its users read the target's memory in different ways.
// `read` takes a destination, a size and a user address.
#define READ_JVM_STATE(snapshot, jvm_offsets, read)                                                                    \
    do {                                                                                                               \
        struct jvm_state *state = &(snapshot)->jvm;                                                                    \
        if ((jvm_offsets)->thread_slot)                                                                                \
            read(&state->thread, sizeof(__u64), (snapshot)->tls + (jvm_offsets)->thread_slot);                         \
        if (state->thread)                                                                                             \
            read(state->of_thread, JVM_ANCHOR_WORDS * sizeof(__u64),                                                   \
                 state->thread + (jvm_offsets)->thread_offsets[0]);                                                    \
        for (int i = JVM_ANCHOR_WORDS; i < JVM_THREAD_WORDS && state->thread && (jvm_offsets)->thread_offsets[i]; i++) \
            read(&state->of_thread[i], sizeof(__u64), state->thread + (jvm_offsets)->thread_offsets[i]);               \
        if ((jvm_offsets)->pointee_offset && state->of_thread[JVM_POINTER_WORD])                                       \
            read(&state->pointee, sizeof(__u64), state->of_thread[JVM_POINTER_WORD] + (jvm_offsets)->pointee_offset);  \
        for (int i = 0; i < JVM_GLOBAL_WORDS && (jvm_offsets)->global_addresses[i]; i++)                               \
            read(&state->globals[i], sizeof(__u64), (jvm_offsets)->global_addresses[i]);                               \
        (snapshot)->flags |= SNAPSHOT_JVM_STATE;                                                                       \
    } while (0)
