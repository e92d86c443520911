// Loads references from a JVM's memory, as HotSpot's load barriers would, but without writing anything. BPF and weft
// share this code. Every function returns a plain address, or 0 for null. It also returns 0, and sets `failed`, if the
// memory cannot be read or the object is being moved.
#pragma once

#include "records.h"

struct oop_reader {
    const struct oop_format *format;
    void *source; // for OOP_READ
    bool failed;
};

// BPF reads the current task's memory; weft defines this first. It yields true on success.
#ifndef OOP_READ
#define OOP_READ(source, to, size, from) (bpf_probe_read_user(to, size, (void *)(from)) == 0)
#endif

#define OOP_INLINE static inline __attribute__((always_inline, unused))

#define MARK_FORWARDED 3 // the lowest two bits of a header
#define ZGC_COLOR_BITS 16
#define ZGC_REMAPPED_SHIFT 12
#define ZGC_REMEMBERED_MASK 0x30
#ifdef __bpf__
#define READS_AT_ONCE true
#define ZGC_MAX_PROBES 8 // a table is at most half full
#else
#define READS_AT_ONCE false
#define ZGC_MAX_PROBES 256
#endif

OOP_INLINE __u64 oop_failure(struct oop_reader *reader)
{
    reader->failed = true;
    return 0;
}

// Reads an unsigned number of up to 8 bytes.
OOP_INLINE __u64 load_number(struct oop_reader *reader, __u64 address, const __u32 size)
{
    __u64 number = 0;
    return OOP_READ(reader->source, &number, size, address) ? number : oop_failure(reader);
}

OOP_INLINE __u64 load_word(struct oop_reader *reader, __u64 address)
{
    return load_number(reader, address, sizeof(__u64));
}

// ZHash::uint32_to_uint32, which is Thomas Wang's integer hash.
OOP_INLINE __u32 zgc_hash(__u32 key)
{
    key = ~key + (key << 15);
    key ^= key >> 12;
    key *= 5;
    key ^= key >> 4;
    key *= 2057;
    return key ^ key >> 16;
}

OOP_INLINE __u64 zgc_forwarding(struct oop_reader *reader, __u64 array, __u64 address)
{
    return load_word(reader,
                     array + sizeof(__u64) * ((address & reader->format->zgc.offset_mask) >> ZGC_GRANULE_SHIFT));
}

// Looks `address` up in a forwarding table, which is a hash table with linear probing. An object that has no entry is
// about to move, and its page may be reused soon after. BPF reads it within microseconds, but weft may be preempted.
OOP_INLINE __u64 zgc_forward(struct oop_reader *reader, __u64 forwarding, __u64 address)
{
    const struct zgc_format *zgc = &reader->format->zgc;
    __u64 start = load_word(reader, forwarding + zgc->start), shift = 0;
    bool is_page = reader->format->barrier == BARRIER_ZGC_11;
    // A ZPage starts with its type. Objects are aligned to 8 bytes in a small page, and to 4 KiB in a medium one.
    if (is_page)
        shift = load_number(reader, forwarding, 1) ? 12 : 3;
    else
        shift = load_word(reader, forwarding + zgc->alignment);
    __u64 index = ((address & zgc->offset_mask) - start) >> (shift & 63);
    __u64 mask = load_word(reader, forwarding + zgc->length) - 1;
    __u64 entries = is_page ? load_word(reader, forwarding + zgc->entries) : forwarding + zgc->entries;
    for (int i = 0; i < ZGC_MAX_PROBES; i++) {
        __u64 entry = load_word(reader, entries + sizeof(__u64) * ((zgc_hash(index) + i) & mask));
        if (entry == zgc->empty)
            return READS_AT_ONCE ? address : oop_failure(reader);
        if (entry >> zgc->index_shift == index)
            return (address & ~zgc->offset_mask) | (entry >> zgc->offset_shift & zgc->offset_mask);
    }
    return oop_failure(reader);
}

// This function and the next return the address in a reference, and set `forwarding` if the object may have moved.
// Without generations, the colour is above the offset, and each colour is a mapping of the same heap.
OOP_INLINE __u64 zgc_uncolor(struct oop_reader *reader, __u64 colored, __u64 *forwarding)
{
    const struct zgc_format *zgc = &reader->format->zgc;
    __u64 address = (colored & zgc->offset_mask) | load_word(reader, zgc->good_mask);
    if (!(colored & load_word(reader, zgc->bad_mask)))
        return address;
    *forwarding = zgc_forwarding(reader, zgc->forwardings[0], address);
    if (reader->format->barrier == BARRIER_ZGC_11)
        *forwarding = *forwarding & 1 ? *forwarding - 1 : 0; // the lowest bit marks a page that is relocated
    return address;
}

// One of four "remapped" bits is set in a reference, or on arm64 is clear. Its number has one bit that flips when the
// young generation starts to relocate, and one that flips when the old one does.
OOP_INLINE __u64 zgc_phases(__u64 colored)
{
    __u64 bits = colored >> ZGC_REMAPPED_SHIFT & 0xf;
#ifdef FOR_ARM64
    bits ^= 0xf;
#endif
    return ((bits >> 1) - (bits >> 3)) & 3; // 1, 2, 4 and 8 give 0, 1, 2 and 3
}

OOP_INLINE __u64 zgc_uncolor_generational(struct oop_reader *reader, __u64 colored, __u64 *forwarding)
{
    const struct zgc_format *zgc = &reader->format->zgc;
    if (!(colored >> ZGC_COLOR_BITS))
        return 0;
#ifdef FOR_ARM64
    __u64 address = colored >> ZGC_COLOR_BITS;
#else
    __u64 address = colored >> (ZGC_REMAPPED_SHIFT + 1 + zgc_phases(colored)); // it starts right above that bit
#endif
    if (!(colored & load_word(reader, zgc->bad_mask)))
        return address;
    __u64 flipped = zgc_phases(colored) ^ zgc_phases(load_word(reader, zgc->good_mask));
    // If both have flipped, a reference with both "remembered" bits is to an old object (ZBarrier::remap_generation).
    bool may_be_young = flipped == 1 || (flipped == 3 && (colored & ZGC_REMEMBERED_MASK) != ZGC_REMEMBERED_MASK);
    *forwarding = may_be_young ? zgc_forwarding(reader, zgc->forwardings[0], address) : 0;
    if (!*forwarding && flipped & 2)
        *forwarding = zgc_forwarding(reader, zgc->forwardings[1], address);
    return address;
}

OOP_INLINE __u64 apply_barrier(struct oop_reader *reader, __u64 oop)
{
    __u8 barrier = reader->format->barrier;
    if (barrier == BARRIER_SHENANDOAH) {
        __u64 mark = load_word(reader, oop);
        return (mark & MARK_FORWARDED) == MARK_FORWARDED && mark >> 3 ? mark & ~7ULL : oop;
    }
    __u64 forwarding = 0;
    oop = barrier == BARRIER_ZGC_GENERATIONAL ? zgc_uncolor_generational(reader, oop, &forwarding)
                                              : zgc_uncolor(reader, oop, &forwarding);
    return forwarding ? zgc_forward(reader, forwarding, oop) : oop;
}

// In BPF, apply_barrier is behind a global function (oops.bpf.c), which the verifier checks once instead of at each
// load.
#define BARRIER_FAILED 1
__u64 global_barrier(const struct oop_format *format, __u64 oop);

// Gives the present address of the object that an uncompressed reference refers to.
OOP_INLINE __u64 resolve_oop(struct oop_reader *reader, __u64 oop)
{
    if (reader->format->barrier == BARRIER_NONE || !oop)
        return oop;
#ifdef __bpf__
    oop = global_barrier(reader->format, oop);
    return oop == BARRIER_FAILED ? oop_failure(reader) : oop;
#else
    return apply_barrier(reader, oop);
#endif
}

// Loads a reference that lies outside the heap, where it is never compressed.
OOP_INLINE __u64 load_root(struct oop_reader *reader, __u64 address)
{
    return resolve_oop(reader, load_word(reader, address));
}

// Loads the reference of an OopHandle or a WeakHandle, which is a pointer to a root.
OOP_INLINE __u64 load_handle(struct oop_reader *reader, __u64 address)
{
    __u64 root = load_word(reader, address);
    return root ? load_root(reader, root) : 0;
}

// Loads a field or an array element. A null `object` gives null.
OOP_INLINE __u64 load_reference(struct oop_reader *reader, __u64 object, __u64 offset)
{
    const struct oop_format *format = reader->format;
    if (!object)
        return 0;
    __u64 oop = 0;
    if (format->reference_bytes == sizeof(__u64))
        oop = load_word(reader, object + offset);
    else if ((oop = load_number(reader, object + offset, sizeof(__u32))))
        oop = format->base + (oop << (format->shift & 63));
    return resolve_oop(reader, oop);
}

// Returns the object's Klass*.
OOP_INLINE __u64 load_klass(struct oop_reader *reader, __u64 object)
{
    const struct oop_format *format = reader->format;
    if (!object)
        return 0;
    if (format->klass_bytes == sizeof(__u64))
        return load_word(reader, object + format->klass_offset);
    __u64 narrow = load_number(reader, object + format->klass_offset, sizeof(__u32)) >> (format->klass_low_bits & 63);
    return narrow ? format->klass_base + (narrow << (format->klass_shift & 63)) : oop_failure(reader);
}

// Loads the java.lang.Thread of a JavaThread.
OOP_INLINE __u64 load_thread_object(struct oop_reader *reader, const struct jvm_offsets *offsets, __u64 thread)
{
    __u64 root = thread && offsets->thread_object ? thread + offsets->thread_object : 0;
    if (root && offsets->thread_object_is_handle)
        root = load_word(reader, root);
    return root ? load_root(reader, root) : 0;
}

// During a GC pause, objects are half moved and their headers are overwritten. Ask this before reading for a thread
// that is not running Java code; one that is keeps the pause from starting.
OOP_INLINE bool is_gc_active(struct oop_reader *reader)
{
    return load_number(reader, reader->format->gc_active, 1);
}
