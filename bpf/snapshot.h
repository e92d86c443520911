// Takes a snapshot: registers, kernel stack and the used part of the user stack, copied once, straight into the ring.
//
// A reservation's size must be a constant, so there is a case for each size class, about four to a doubling. The
// verifier walks every case, which is why they hold little more than calls to the global functions of sample_params.h.
// Nothing here is shared between programs, so sources that fire on one CPU at once cannot disturb each other.
#pragma once

#include "java_threads.h"

// Copies the stack a page at a time, leaving zeros where a page cannot be read. One large read costs far less, so this
// is only for a stack with a hole in it, such as a large local buffer that is mostly untouched.
static __always_inline void copy_by_pages(struct snapshot *snapshot, void *to, const __u32 room)
{
    __u64 first = PAGE_BYTES - (snapshot->stack_address & (PAGE_BYTES - 1));
    bpf_probe_read_user(to, clamp_max(first, PAGE_BYTES), (void *)snapshot->stack_address);
    to += clamp_max(first, PAGE_BYTES);
    for (__u32 done = 0; done < room && done + first < *(volatile __u32 *)&snapshot->stack_size; done += PAGE_BYTES)
        bpf_probe_read_user(to + done, PAGE_BYTES, (void *)snapshot->stack_address + first + done);
    snapshot->flags |= SNAPSHOT_HOLES;
}

// Appends a virtual thread's next stack chunk to its stack. All of them fit in `room`, but the verifier can bound only
// an offset and a size, not their sum, so twice as much is reserved. Returns whether there was one.
static __noinline bool copy_chunk(struct snapshot *snapshot, void *stack, struct chunk_cursor *chunk, __u64 room)
{
    if (!next_chunk(chunk))
        return false;
    __u64 offset = snapshot->stack_size + snapshot->frozen_size, size = chunk->size;
    if (offset > room - sizeof(size) || size > room || offset + sizeof(size) + size > room)
        return false;
    __u64 *header = stack + offset;
    *header = size;
    if (bpf_probe_read_user(header + 1, size, (void *)chunk->address))
        return false;
    snapshot->frozen_size += sizeof(size) + size;
    return true;
}

enum attempt { ATTEMPT_DONE, ATTEMPT_NO_ROOM, ATTEMPT_HOLE };

// A file that puts a header before its snapshots defines these two before it includes this one.
#ifndef PREFIX_BYTES
#define PREFIX_BYTES 0
#define WRITE_PREFIX(record, params) ((void)0)
#endif

static __always_inline enum attempt attempt(void *context, void *ring, const struct sample_params *params,
                                            const __u32 room, const bool by_pages, struct chunk_cursor *chunks)
{
    const __u32 extra = by_pages ? PAGE_BYTES : chunks ? room : 0;
    void *record =
        bpf_ringbuf_reserve(ring, PREFIX_BYTES + sizeof(struct snapshot) + KERNEL_STACK_ROOM + room + extra, 0);
    if (!record)
        return ATTEMPT_NO_ROOM;

    struct snapshot *snapshot = record + PREFIX_BYTES;
    begin_snapshot(snapshot, params);
    // The result is stored in the ring and loaded again. The verifier does not track ring memory, so it sees the same
    // state after both branches and checks the rest once.
    volatile __u16 *taken = &snapshot->kernel_depth;
    *taken = params->in_kernel ? bpf_get_stack(context, snapshot + 1, KERNEL_STACK_ROOM, 0) : 0;
    void *stack = end_kernel_stack(snapshot, (__s16)*taken);
    if (by_pages) {
        copy_by_pages(snapshot, stack, room);
    } else if (bpf_probe_read_user(stack, clamp_max(snapshot->stack_size, room), (void *)snapshot->stack_address)) {
        bpf_ringbuf_discard(record, params->wake);
        return ATTEMPT_HOLE;
    }
    for (int i = 0; chunks && i < MAX_CHUNKS && copy_chunk(snapshot, stack, chunks, room); i++)
        continue;
    copy_jvm_state(snapshot);
    if (reads_java_objects())
        copy_java_threads(snapshot);
    WRITE_PREFIX(record, params);
    bpf_ringbuf_submit(record, params->wake);
    return ATTEMPT_DONE;
}

// Size classes above `max_stack` are dead code, which the verifier skips.
#define CLASS(below, room, by_pages)           \
    if (max_stack > (below) && size <= (room)) \
    return attempt(context, ring, params, room, by_pages, NULL)
#define DOUBLING(from)                                \
    do {                                              \
        CLASS(from, (from) * 5 / 4, false);           \
        CLASS((from) * 5 / 4, (from) * 6 / 4, false); \
        CLASS((from) * 6 / 4, (from) * 7 / 4, false); \
        CLASS((from) * 7 / 4, (from) * 2, false);     \
    } while (0)

// Without global functions, the verifier checks all that a class calls once for each class, so there are fewer.
static __always_inline enum attempt copy_in_few_classes(void *context, void *ring, const struct sample_params *params)
{
    __u32 size = params->stack_size;
    CLASS(0, 8 << 10, false);
    CLASS(8 << 10, 32 << 10, false);
    CLASS(32 << 10, 128 << 10, false);
    CLASS(128 << 10, 512 << 10, false);
    CLASS(512 << 10, 1 << 20, false);
    CLASS(1 << 20, 2 << 20, false);
    CLASS(2 << 20, MAX_STACK_BYTES, false);
    return ATTEMPT_NO_ROOM;
}

static __noinline enum attempt copy_whole(void *context, void *ring, const struct sample_params *params)
{
    if (!has_task_helpers)
        return copy_in_few_classes(context, ring, params);
    __u32 size = params->stack_size;
    CLASS(0, SHORT_STACK_BYTES, false);
    CLASS(SHORT_STACK_BYTES, 4 << 10, false);
    DOUBLING(4 << 10);
    DOUBLING(8 << 10);
    DOUBLING(16 << 10);
    DOUBLING(32 << 10);
    DOUBLING(64 << 10);
    DOUBLING(128 << 10);
    DOUBLING(256 << 10);
    DOUBLING(512 << 10);
    DOUBLING(1 << 20);
    DOUBLING(2 << 20);
    return ATTEMPT_NO_ROOM;
}

static __noinline enum attempt copy_around_holes(void *context, void *ring, const struct sample_params *params)
{
    __u32 size = params->stack_size;
    CLASS(0, 32 << 10, true);
    CLASS(32 << 10, 128 << 10, true);
    CLASS(128 << 10, 512 << 10, true);
    CLASS(512 << 10, MAX_STACK_BYTES, true);
    return ATTEMPT_NO_ROOM;
}

static __noinline enum attempt copy_with_chunks(void *context, void *ring, const struct sample_params *params,
                                                struct chunk_cursor *chunks)
{
    __u64 size = params->stack_size + chunks->total;
    if (size <= 8 << 10)
        return attempt(context, ring, params, 8 << 10, false, chunks);
    if (size <= USUAL_CHUNK_ROOM)
        return attempt(context, ring, params, USUAL_CHUNK_ROOM, false, chunks);
    return attempt(context, ring, params, MAX_CHUNK_ROOM, false, chunks);
}

// A failed attempt takes up its room in the ring all the same. So a large stack is first probed in the middle, where a
// large untouched buffer would be.
static __always_inline bool has_evident_hole(const struct sample_params *params)
{
    __u8 byte;
    return params->stack_size > (64 << 10) &&
           bpf_probe_read_user(&byte, sizeof(byte), (void *)params->stack_address + params->stack_size / 2);
}

// Snapshots the current task, and returns whether the ring had room.
static __always_inline bool take_snapshot(void *context, void *ring, struct sample_params *params)
{
    __u64 used = ring ? bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) : 0;
    if (!ring || !fit_to_ring(params, used))
        return false;
    struct chunk_cursor chunks = { 0 };
    enum attempt result = ATTEMPT_HOLE;
    if (reads_java_objects() && find_chunks(params, &chunks, used))
        result = copy_with_chunks(context, ring, params, &chunks);
    else if (!has_evident_hole(params))
        result = copy_whole(context, ring, params);
    if (result == ATTEMPT_HOLE)
        result = copy_around_holes(context, ring, params);
    return result == ATTEMPT_DONE;
}
