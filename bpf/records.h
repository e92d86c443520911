// The structures that BPF and user space share: the records in the ring buffers, and the per-process configuration.
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#endif

// A test can define FOR_ARM64 itself, to run arm64's unwinding code on an x86-64 host.
#if defined(__aarch64__) && !defined(FOR_ARM64)
#define FOR_ARM64
#endif

#ifdef FOR_ARM64
#include "registers_arm64.h"
#else
#include "registers_x86_64.h"
#endif

#include "lock_records.h"
#include "oop_format.h"
#include "span_records.h"
#include "tlab_records.h"

#define JVM_THREAD_WORDS 7
#define JVM_ANCHOR_WORDS 3      // the first thread words (the Java frame anchor) must be adjacent: one read copies them
#define JVM_POINTER_WORD 5      // the index of the thread word that is dereferenced, unless it is null
#define JVM_CONTINUATION_WORD 6 // the index of the thread word that is set while a virtual thread is mounted
#define JVM_GLOBAL_WORDS 4

// The offsets of the Java fields that BPF reads: see java_threads.bpf.c.
struct java_offsets {
    __u16 thread_id, thread_name, thread_address;  // `thread_id` is 0 until all of these two lines are known
    __u16 string_value, string_coder, string_data; // JDK 8 has no coder

    // For virtual threads. `chunk_stack` is 0 if the JVM has none. The first two are in the JavaThread.
    __u16 mounted_thread, pending_monitor;
    __u16 thread_continuation, continuation_parent, continuation_tail;
    __u16 chunk_parent, chunk_sp, chunk_bottom, chunk_stack;
    __u16 chunk_arguments; // early updates of JDK 21 have no bottom, but a size, from which this field is subtracted
};

// Where BPF finds a JVM's state. Some of what the unwinder needs is not on the stack and will have changed by the time
// the sample is unwound, so BPF copies those words with each snapshot, without interpreting them. Each array ends at
// its first zero.
struct jvm_offsets {
    __s64 thread_slot;                      // offset from the TLS pointer to the pointer to the JVM's thread object
    __u32 thread_offsets[JVM_THREAD_WORDS]; // offsets of the words to copy from the thread object
    __u32 pointee_offset;                   // offset of the word to copy from behind JVM_POINTER_WORD; 0 for none
    __u64 global_addresses[JVM_GLOBAL_WORDS];

    // For reading Java objects: see oops.h.
    struct oop_format oops;
    __u32 thread_object; // offset of the thread object's reference to its java.lang.Thread; 0 if objects cannot be read
    __u32 thread_object_is_handle;
    struct java_offsets java;
};

// The words that `struct jvm_offsets` selects. A word that could not be read is zero.
struct jvm_state {
    __u64 thread;
    __u64 of_thread[JVM_THREAD_WORDS];
    __u64 pointee;
    __u64 globals[JVM_GLOBAL_WORDS];
};

enum target_flag {
    TARGET_FOLLOW = 1 << 0,     // the process's children are targets too
    TARGET_HAS_CONFIG = 1 << 1, // the other fields are valid for the program image that `exec_count` identifies
};

// An `exec_count` that matches any program image, for a JVM whose count no sample has told weft yet. If that process
// calls exec, BPF copies meaningless words with the old offsets. weft learns of the exec and ignores them.
#define EXEC_COUNT_ANY 0xffffffffU

// The value of the `targets` map, whose key is a pid.
struct target_entry {
    __u32 flags;
    __u32 exec_count;
    __u64 tls_gap; // the distance from the end of a pthread's stack up to its TLS pointer
    struct jvm_offsets jvm_offsets;
    struct lock_config locks;
    struct tlab_config tlabs;
};

enum record_type {
    // A `struct snapshot`, whose weight is the number of samples or occurrences that it stands for.
    RECORD_CPU,
    RECORD_WALL,   // a wall-clock sample of a running thread
    RECORD_MALLOC, // a sample of the malloc hooks; see agent/malloc_protocol.h
    // A `struct snapshot` at the allocation of a Java object, whose weight is bytes. See tlabs.bpf.c.
    RECORD_ALLOCATION,
    // A `struct wait`, followed by a snapshot if WAIT_SNAPSHOT is set.
    RECORD_WAIT_ENDED,
    RECORD_WAIT_ONGOING,
    // A `struct lock_record`.
    RECORD_LOCK_PROGRESS,
    RECORD_LOCK_HOLD,
    // A bare `struct record`.
    RECORD_CGROUP_CHANGED,
    // A `struct exit_record`.
    RECORD_EXIT,
    // A `struct span_record`.
    RECORD_SPAN,
    // A `struct safepoint_record`; see safepoints.h.
    RECORD_SAFEPOINT,
    // A `struct snapshot` of a thread that a safepoint waits for, whose weight is the safepoint's number.
    RECORD_LATE_THREAD,
    RECORD_LAST_ARRIVAL, // the last of them, as it blocks
    // A `struct snapshot` for an event of -e. The type is RECORD_EVENT plus the event's index.
    RECORD_EVENT,
};

#define MAX_EVENTS 16

// Indexes of the `losses` counters: why BPF had to drop something.
enum bpf_loss {
    DROP_RING_FULL,
    DROP_WAIT_END, // the end of a reported wait was lost, so weft wrongly takes the thread to be still blocked
    DROP_TOO_MANY_TARGETS,
    DROP_RECURSION, // see recursion.h
    DROP_COUNT,
};

// The header of every record. Ids are those of weft's PID namespace.
struct record {
    __u64 time_ns;
    __u64 process_start_ns; // with `pid` and `exec_count`, identifies a program image despite pid reuse and exec
    __u32 pid, tid;
    __u32 exec_count;
    __u32 type;
};

// The end of a process that failed or was killed.
struct exit_record {
    struct record record;
    __u32 status; // as wait gives it
    __u32 is_oom_victim;
};

enum snapshot_flag {
    SNAPSHOT_USER = 1 << 0,            // has user registers; kernel threads and exiting tasks have none
    SNAPSHOT_IN_SYSCALL = 1 << 1,      // the user pc is then usually just past a system call instruction
    SNAPSHOT_TRUNCATED = 1 << 2,       // the stack extends past what was copied, or its end is unknown
    SNAPSHOT_HOLES = 1 << 3,           // some pages could not be read and are zero
    SNAPSHOT_JVM_STATE = 1 << 4,       // `jvm` was filled in, using the process's `jvm_offsets`
    SNAPSHOT_IN_EXEC = 1 << 5,         // the registers may be the old program's and the memory the new one's
    SNAPSHOT_AT_ANCHOR = 1 << 6,       // weft made it of the agent's copy; the registers are the thread's anchor
    SNAPSHOT_THREADS_READ = 1 << 8,    // `platform` and `mounted` are filled in, if there are such threads
    SNAPSHOT_THREADS_DOUBTED = 1 << 9, // a virtual thread was mounted, but could not be read
    SNAPSHOT_ENTERS_MONITOR = 1 << 10, // the mounted thread is waiting to enter a monitor
    SNAPSHOT_UNMOUNTED = 1 << 11,      // weft made it, for a virtual thread that has only frozen frames
    // For a RECORD_ALLOCATION. It has neither of the last two if it stands only for its own object.
    SNAPSHOT_UNSEEN_BYTES = 1 << 12, // the weight is of bytes whose stacks are unknown
    SNAPSHOT_REPEATS = 1 << 13,      // the thread has just had the same hit
    SNAPSHOT_VARIES = 1 << 14,
};

#define THREAD_NAME_BYTES 240
#define MAX_CHUNKS 16

enum name_encoding { NAME_LATIN1, NAME_UTF16, NAME_UTF8 }; // the first two are the values of String.coder

// A java.lang.Thread at the time of a sample.
struct sampled_thread {
    __u64 id; // 0 if there is none; the rest is then undefined
    __u32 name_size;
    __u32 encoding;
    __u8 name[THREAD_NAME_BYTES];
};

#define MAX_KERNEL_FRAMES 127
#define KERNEL_NAME_BYTES 640     // with its module
#define MAX_STACK_BYTES (4 << 20) // the largest size class

// A raw sample: one thread's registers and stacks at one moment, for user space to unwind. The struct is followed by
// `kernel_depth` kernel addresses, innermost first, then `stack_size` bytes of the user stack, and then
// `frozen_size` bytes of a virtual thread's stack chunks. Each chunk, innermost first, is a __u64 with its size in
// bytes, and the words from two below its sp up to its bottom.
struct snapshot {
    struct record record;
    char thread_name[16];
    __u64 weight;
    __u64 registers[REGISTER_COUNT]; // user-mode registers, by DWARF number
    __u64 tls;
    __u64 kernel_link;   // the link register of the kernel code that was interrupted, or 0
    __u64 stack_address; // of the first byte copied: the stack pointer less the red zone
    __u32 stack_size;
    __u16 kernel_depth;
    __u16 flags;
    __u64 frozen_size;
    struct jvm_state jvm;
    struct sampled_thread platform, mounted;
};

_Static_assert(sizeof(struct snapshot) == 712 + 8 * REGISTER_COUNT, "no padding, so both compilers agree");

enum wait_state { WAIT_SLEEPING, WAIT_DISK, WAIT_PREEMPTED, WAIT_THROTTLED };

enum wait_flag {
    WAIT_SNAPSHOT = 1 << 0, // a snapshot follows
    WAIT_REPORTED = 1 << 1, // the snapshot was sent earlier, in a RECORD_WAIT_ONGOING
    WAIT_MISSED = 1 << 2,   // the thread resumed by a path that has no hook on this kernel, so there is no snapshot
    WAIT_READS_DEFERRED = 1 << 3, // the snapshot has nothing from user memory; see struct deferred_reads
};

enum wait_file {
    FILE_NONE,
    FILE_PATH,
    FILE_PATH_TRUNCATED, // a path whose leading directories are missing
    FILE_UNLINKED,       // a file that is in no directory, such as an eventfd or a memfd
    FILE_SOCKET,
    FILE_PIPE,
};

#define PATH_BYTES 256
#define PATH_PART_BYTES 128

// The file, socket or pipe that a blocked system call operates on.
struct open_object {
    __u32 kind; // enum wait_file
    __u32 path_size;
    __u64 inode;
    union {
        char path[PATH_BYTES + PATH_PART_BYTES]; // NUL-terminated components, innermost first
        struct {
            __u16 family, type;
            __u16 local_port, remote_port;
            __u8 local[16], remote[16];
        } socket;
    };
};

// One wait: an interval that a thread spent off the CPU. The record's time is the end of the wait, or for
// RECORD_WAIT_ONGOING the time of the task scan.
struct wait_info {
    __u64 since_ns;
    __u64 ready_ns;   // when the thread became runnable; 0 if it has not yet, or if that is unknown
    __u64 weight_ns;  // the off-CPU time that this wait stands for; 0 if it is not kept as an off-CPU event
    __u32 wall_ticks; // the number of wall-clock ticks that fell within the wait
    __u16 state;      // enum wait_state
    __u16 flags;
    __u32 waker_pid, waker_tid;
    char waker_name[16]; // empty if an interrupt woke the thread, or nothing did
};

// What a task scan that cannot read user memory leaves for weft to read.
struct deferred_reads {
    __u64 futex_deadline; // the address of a timespec, or 0
    __u32 futex_operation;
    __u32 stack_size;
    __u64 snapshot_flags; // once the stack is there
};

struct wait {
    struct record record;
    struct wait_info info;
    struct lock_wait lock; // the wait for a lock that this one is part of, if that is to be recorded; else LOCK_NONE
    __s64 system_call;     // negative for none
    struct open_object object;
    struct deferred_reads deferred; // only with WAIT_READS_DEFERRED
};

_Static_assert(sizeof(struct wait) == 520 + sizeof(struct lock_wait), "no padding, so both compilers agree");

struct lock_record {
    struct record record;
    union {
        // Of a wait that was in an earlier `struct wait`.
        struct {
            struct lock_wait wait;
            __u64 until_ns; // when the thread last resumed
        } progress;
        struct lock_hold hold; // which ends at the record's time
    };
};

// The span of the thread's sample or wait whose time is one nanosecond later, so that this record sorts before it.
struct span_record {
    struct record record;
    struct sampled_span span;
};

#ifndef __bpf__
static inline int record__is_of_lock(const struct record *record)
{
    return record->type == RECORD_LOCK_PROGRESS || record->type == RECORD_LOCK_HOLD;
}

// Returns the record's snapshot, or NULL if it has none.
static inline const struct snapshot *record__snapshot(const struct record *record)
{
    const struct wait *wait = (const struct wait *)record;
    if (record->type == RECORD_WAIT_ENDED || record->type == RECORD_WAIT_ONGOING)
        return wait->info.flags & WAIT_SNAPSHOT ? (const struct snapshot *)(wait + 1) : NULL;
    bool has_none = record->type == RECORD_CGROUP_CHANGED || record->type == RECORD_EXIT ||
                    record->type == RECORD_SPAN || record->type == RECORD_SAFEPOINT || record__is_of_lock(record);
    return has_none ? NULL : (const struct snapshot *)record;
}

static inline bool record__is_of_safepoint(const struct record *record)
{
    return record->type >= RECORD_SAFEPOINT && record->type <= RECORD_LAST_ARRIVAL;
}

static inline const __u64 *snapshot__kernel(const struct snapshot *snapshot)
{
    return (const __u64 *)(snapshot + 1);
}

static inline const __u8 *snapshot__stack(const struct snapshot *snapshot)
{
    return (const __u8 *)(snapshot__kernel(snapshot) + snapshot->kernel_depth);
}

static inline const __u8 *snapshot__frozen(const struct snapshot *snapshot)
{
    return snapshot__stack(snapshot) + snapshot->stack_size;
}

static inline unsigned long snapshot__size(const struct snapshot *snapshot)
{
    return sizeof(*snapshot) + sizeof(__u64) * snapshot->kernel_depth + snapshot->stack_size + snapshot->frozen_size;
}
#endif
