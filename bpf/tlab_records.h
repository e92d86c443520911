// What BPF and weft share for sampling allocations on JDK 8: see tlabs.bpf.c.
#pragma once

// Part of `struct target_entry`.
struct tlab_config {
    __u64 interval; // the least number of bytes that a sample stands for; 0 if allocations are not sampled
    __u64 heap_start;
    __u64 since_ns; // all the bytes of a thread that began after this time belong to the recording
    __u64 reserve;  // a TLAB ends this many bytes before its nominal size, which leaves room for prefetching
    __u32 allocated_bytes, start, top, end; // offsets in a Thread: its count of bytes, and its TLAB's pointers
};

// The cookies of the uprobes.
enum tlab_probe { PROBE_NEW_TLAB, PROBE_OUTSIDE_TLAB, PROBE_THREAD_EXIT, TLAB_PROBE_COUNT };
