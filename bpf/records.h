// What the BPF programs put into their rings, and what the collector tells them about a process.
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#include <stddef.h>
#endif

// A test of one CPU's code can run on the other by defining FOR_ARM64 itself.
#if defined(__aarch64__) && !defined(FOR_ARM64)
#define FOR_ARM64
#endif

#ifdef FOR_ARM64
#include "registers_arm64.h"
#else
#include "registers_x86_64.h"
#endif

#define JVM_THREAD_WORDS 7
#define JVM_ANCHOR_WORDS 3 // the first of them, which must lie side by side, since each read costs
#define JVM_POINTER_WORD 5 // this one is followed, unless it is null
#define JVM_GLOBAL_WORDS 4

// Some of a JVM's state is off the stack and will have changed by the time of the walk, so BPF copies it with each
// snapshot. What the words mean is the unwinder's business. Each list ends at its first zero.
struct jvm_offsets {
    __s64 thread_slot;                      // from the TLS pointer to the word that points to the JVM's thread object
    __u32 thread_offsets[JVM_THREAD_WORDS]; // in that object
    __u32 pointee_offset;                   // in what its JVM_POINTER_WORD points to; 0 to leave that alone
    __u64 global_addresses[JVM_GLOBAL_WORDS];
};

// A word that could not be read is zero.
struct jvm_state {
    __u64 thread;
    __u64 of_thread[JVM_THREAD_WORDS];
    __u64 pointee;
    __u64 globals[JVM_GLOBAL_WORDS];
};

enum target_flag {
    TARGET_FOLLOW = 1 << 0,     // its children are targets too
    TARGET_HAS_CONFIG = 1 << 1, // the rest of the entry holds for the program that `exec_count` names
};

// For a JVM that has had no sample yet to tell its count. The words that a stale probe copies mean nothing, and the
// collector, which learns of the exec, does not use them.
#define EXEC_COUNT_PRESENT 0xffffffffU

// The value of the `targets` map, whose key is a pid.
struct target_entry {
    __u32 flags;
    __u32 exec_count;
    __u64 tls_gap; // how far below its TLS pointer a pthread's stack ends
    struct jvm_offsets jvm_offsets;
};

enum record_type {
    // A snapshot, whose weight is the number of samples or occurrences that it stands for.
    RECORD_CPU,
    RECORD_WALL, // of a running thread
    // A wait, with a snapshot behind it if it says so.
    RECORD_WAIT_ENDED,
    RECORD_WAIT_GOING,
    // A record alone.
    RECORD_CGROUP_CHANGED,
    // A snapshot again: the first of the events that were asked for by name, and the rest in order.
    RECORD_EVENT,
};

#define MAX_EVENTS 16

// What BPF could not do, by reason.
enum bpf_loss {
    DROP_RING_FULL,
    DROP_WAIT_END, // the collector's idea of who is asleep is wrong from then on
    DROP_TOO_MANY_TARGETS,
    DROP_RECURSION, // see recursion.h
    DROP_COUNT,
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
    SNAPSHOT_IN_SYSCALL = 1 << 1, // so the user pc is mostly just past a system call instruction
    SNAPSHOT_CUT = 1 << 2,        // the stack goes on past what was copied, or its end is unknown
    SNAPSHOT_HOLES = 1 << 3,      // some pages could not be read and are zero
    SNAPSHOT_JVM_STATE = 1 << 4,  // `jvm` was filled by the probe in force
    SNAPSHOT_IN_EXEC = 1 << 5,    // the registers may be the old program's and the memory the new one's
};

#define MAX_KERNEL_FRAMES 127
#define MAX_STACK_BYTES (4 << 20) // the largest size class

// One thread at one moment. Followed by `kernel_depth` addresses, innermost first, and then the stack's bytes.
struct snapshot {
    struct record record;
    char thread_name[16];
    __u64 weight;
    __u64 registers[REGISTER_COUNT]; // of user space
    __u64 tls;
    __u64 kernel_link;   // the link register of the kernel code that was interrupted, or 0
    __u64 stack_address; // of the first byte copied: the stack pointer less the red zone
    __u32 stack_size;
    __u16 kernel_depth;
    __u16 flags;
    struct jvm_state jvm;
};

_Static_assert(sizeof(struct snapshot) == 192 + 8 * REGISTER_COUNT, "no padding, so both compilers agree");

enum wait_state { WAIT_SLEEPING, WAIT_DISK, WAIT_PREEMPTED, WAIT_THROTTLED };

enum wait_flag {
    WAIT_SNAPSHOT = 1 << 0, // a snapshot follows
    WAIT_REPORTED = 1 << 1, // its snapshot came earlier, with RECORD_WAIT_GOING
    WAIT_MISSED = 1 << 2,   // the thread resumed by a way that this kernel has no hook for
};

enum wait_file {
    FILE_NONE,
    FILE_PATH,
    FILE_PATH_CUT, // its first directories are missing
    FILE_UNLINKED, // in no directory: an eventfd, a memfd
    FILE_SOCKET,
    FILE_PIPE,
};

#define PATH_BYTES 256
#define PATH_PART_BYTES 128

// What a wait's system call has open.
struct open_object {
    __u32 kind; // enum wait_file
    __u32 path_size;
    __u64 inode;
    union {
        char path[PATH_BYTES + PATH_PART_BYTES]; // its parts, the last first, each ended by NUL
        struct {
            __u16 family, type;
            __u16 local_port, remote_port;
            __u8 local[16], remote[16];
        } socket;
    };
};

// How a wait went. The record's time is its end, or for RECORD_WAIT_GOING the moment of looking.
struct wait_info {
    __u64 since_ns;
    __u64 ready_ns;   // when it could have run again; 0 if not yet, or unknown
    __u64 weight_ns;  // what it stands for as an off-CPU event; 0 if it is not kept as one
    __u32 wall_ticks; // wall-clock samples that fell into it
    __u16 state;      // enum wait_state
    __u16 flags;
    __u32 waker_pid, waker_tid;
    char waker_name[16]; // empty if an interrupt woke it, or nothing did
};

struct wait {
    struct record record;
    struct wait_info info;
    __s64 system_call; // negative for none
    struct open_object object;
};

_Static_assert(sizeof(struct wait) == 496, "no padding, so both compilers agree");

#ifndef __bpf__
// The snapshot that a record is or carries, or NULL.
static inline const struct snapshot *record__snapshot(const struct record *record)
{
    const struct wait *wait = (const struct wait *)record;
    if (record->type == RECORD_WAIT_ENDED || record->type == RECORD_WAIT_GOING)
        return wait->info.flags & WAIT_SNAPSHOT ? (const struct snapshot *)(wait + 1) : NULL;
    return record->type == RECORD_CGROUP_CHANGED ? NULL : (const struct snapshot *)record;
}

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
