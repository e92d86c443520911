// What safepoints.bpf.c and user space share: where a JVM keeps its safepoint counters, and the record of a safepoint.
#pragma once

#include <linux/types.h>

#include "records.h"

#define MAX_LATE_THREADS 16
#define VM_THREAD_FILTER_SIZE 16384
#define LOG_ENTRIES 8       // how many of the newest entries of HotSpot's event log a record has
#define LOG_ENTRY_BYTES 160 // and how much of each
#define GC_CAUSE_BYTES 48

// HotSpot's PerfData counters sun.rt.*, which only the VM thread writes. Times are in nanoseconds.
enum safepoint_counter {
    SAFEPOINTS_BEGUN,
    SAFEPOINT_SYNC_TIME, // grows when the last thread has stopped
    SAFEPOINT_TIME,      // grows when the safepoint ends
    SAFEPOINT_APP_TIME,  // the time between safepoints; grows when one begins
    SAFEPOINT_COUNTERS,
};

// Addresses and offsets in one JVM. Those that weft could not find are 0, and reading them gives zeros.
struct safepoint_offsets {
    __u64 counters[SAFEPOINT_COUNTERS];
    __u64 gc_count, gc_cause, last_gc_cause;

    // The ring of text messages in which HotSpot logs its VM operations, for crash reports.
    __u64 log_index, log_entries;
    __u32 log_length, log_stride;

    __u64 thread_count, thread_list;
    __u32 thread_array; // the offset of the array in a ThreadsList; 0 if the threads form a linked list
    __u32 thread_next;
    __u32 thread_state;
    __u32 vm_thread; // its tid
    __s64 thread_slot;
    __u64 has_safepoint_lock; // JDK 12 and earlier
};

enum safepoint_phase { PHASE_RUNNING, PHASE_SYNCHRONIZING, PHASE_SYNCHRONIZED };

// The value of the `safepoint_watches` map, whose key is a pid. User space sets the first four members.
struct safepoint_watch {
    struct safepoint_offsets offsets;
    __u64 before[SAFEPOINT_COUNTERS]; // the counters at the end of the previous safepoint
    __u32 gc_count_before;
    __u64 earlier_log_index;     // 1 plus the log's index, if an operation was in progress when `before` was read; or 0
    __u32 phase;                 // as last seen
    __u64 seen_ns;               // when the current safepoint was first seen
    __u32 is_listed, is_waiting; // `late` has been filled in for this safepoint; and some of them have not arrived
    __u32 lists_java_only;       // threads inside the JVM are not taken to be late
    __u32 late_count;
    struct late_thread {
        __u64 thread; // its JavaThread, or 0 once it has arrived
        __u64 next_sample_ns;
    } late[MAX_LATE_THREADS];
};

// A RECORD_SAFEPOINT: the JVM has entered `phase`. PHASE_RUNNING means that a safepoint has ended.
struct safepoint_record {
    struct record record;
    __u64 seen_ns;
    __u64 number;                     // of the latest safepoint, counted from the JVM's start
    __u64 growth[SAFEPOINT_COUNTERS]; // since the end of the previous safepoint
    __u32 phase;
    __u32 threads;
    __u32 collections; // how many GCs began since the end of the previous safepoint
    __u32 unused;
    char gc_cause[GC_CAUSE_BYTES], last_gc_cause[GC_CAUSE_BYTES];
    char log[LOG_ENTRIES][LOG_ENTRY_BYTES]; // newest first
};
