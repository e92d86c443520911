// How one JVM encodes references (oops) and object headers. weft works it out from VMStructs (hotspot/heap_layout.h),
// and oops.h decodes with it, both in BPF and in weft.
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

// What a reader must do about objects that a concurrent GC has moved.
enum load_barrier {
    BARRIER_NONE,       // objects move only in pauses
    BARRIER_SHENANDOAH, // the old copy's header points to the new one
    // ZGC's references carry colour bits that say whether they may be out of date. A forwarding table then has the
    // object's new place.
    BARRIER_ZGC_11, // each page has its own table
    BARRIER_ZGC,    // without generations, up to JDK 23
    BARRIER_ZGC_GENERATIONAL,
};

#define ZGC_GRANULE_SHIFT 21

struct zgc_format {
    __u64 good_mask, bad_mask; // the addresses of these two variables
    __u64 offset_mask;         // turns an address into an offset in the heap
    __u64 forwardings[2]; // young and old: arrays with a ZForwarding*, or on JDK 11 a ZPage*, for each 2 MiB of heap
    // Offsets in that structure. `alignment` is unused on JDK 11.
    __u16 start, alignment, length, entries;
    // An entry holds the index of an object in its old page and, below that, its new offset in the heap.
    __u32 index_shift, offset_shift;
    __u64 empty;
};

struct oop_format {
    __u64 base, klass_base; // of compressed references and class pointers
    __u64 gc_active;        // the address of a byte that is set during a GC pause
    struct zgc_format zgc;
    __u8 barrier;         // enum load_barrier
    __u8 reference_bytes; // 4 or 8; 0 if this JVM's objects cannot be read
    __u8 shift;
    __u8 klass_offset, klass_bytes;
    __u8 klass_low_bits; // in a compact header, how many bits below the class pointer belong to other fields
    __u8 klass_shift;
    __u8 length_offset; // of an array
};
