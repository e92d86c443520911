// What the BPF programs put into their rings, and what the collector tells them about a process.
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

#include "registers_x86_64.h"

#define JVM_THREAD_WORDS 6
#define JVM_GLOBAL_WORDS 6

// Some of a JVM's state is off the stack and will have changed by the time of the walk, so BPF copies it with each
// snapshot. What the words mean is the unwinder's business. Each list ends at its first zero.
struct jvm_probe {
    __s64 thread_slot;                      // from the TLS pointer to the word that points to the JVM's thread object
    __u32 thread_offsets[JVM_THREAD_WORDS]; // in that object
    __u64 global_addresses[JVM_GLOBAL_WORDS];
};

// A word that could not be read is zero.
struct jvm_words {
    __u64 thread;
    __u64 of_thread[JVM_THREAD_WORDS];
    __u64 globals[JVM_GLOBAL_WORDS];
};

enum record_type {
    RECORD_CPU,
};

// How every record starts. Ids are those of the collector's PID namespace.
struct record {
    __u64 time_ns;
    __u64 process_start_ns; // with `pid` and `exec_count`, names one program in one process for good
    __u32 pid, tid;
    __u32 exec_count;
    __u32 type;
};

enum snapshot_flag {
    SNAPSHOT_USER = 1 << 0,       // has user registers; kernel threads and exiting tasks have none
    SNAPSHOT_IN_SYSCALL = 1 << 1, // the user pc is just past a system call instruction
    SNAPSHOT_CUT = 1 << 2,        // the stack goes on past what was copied, or its end is unknown
    SNAPSHOT_HOLES = 1 << 3,      // some pages could not be read and are zero
    SNAPSHOT_JVM_WORDS = 1 << 4,  // `jvm` was filled by the probe in force
    SNAPSHOT_IN_EXEC = 1 << 5,    // the registers may be the old program's and the memory the new one's
};

#define KERNEL_FRAMES_MOST 127

// One thread at one moment. Followed by `kernel_depth` addresses, innermost first, and then the stack's bytes.
struct snapshot {
    struct record record;
    char thread_name[16];
    __u64 weight;
    __u64 registers[REGISTER_COUNT]; // of user space
    __u64 tls;
    __u64 stack_address; // of the first byte copied: the stack pointer less the red zone
    __u32 stack_size;
    __u16 kernel_depth;
    __u16 flags;
    struct jvm_words jvm;
};

_Static_assert(sizeof(struct snapshot) == 184 + 8 * REGISTER_COUNT, "no padding, so both compilers agree");

#ifndef __bpf__
static inline const __u64 *snapshot__kernel(const struct snapshot *snapshot)
{
    return (const __u64 *)(snapshot + 1);
}

static inline const __u8 *snapshot__stack(const struct snapshot *snapshot)
{
    return (const __u8 *)(snapshot__kernel(snapshot) + snapshot->kernel_depth);
}

static inline unsigned long snapshot__size(const struct snapshot *snapshot)
{
    return sizeof(*snapshot) + sizeof(__u64) * snapshot->kernel_depth + snapshot->stack_size;
}
#endif
