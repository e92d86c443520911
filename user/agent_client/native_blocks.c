#include "agent_client/native_blocks.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "attach/agent_file.h"
#include "base/map.h"
#include "base/text.h"
#include "model/frames.h"

#define MAX_BLOCKS (2 * MALLOC_SLOTS)
#define MAX_RANGES 32768
#define MAX_SIZE (1ULL << 48)
#define NEWEST_BLOCKS 2048
#define MAX_UNMAPPED_STARTS 4096

struct block {
    uint64_t id, allocated_ns, freed_ns; // `freed_ns` is 0 while it is in use
    uint64_t seen_ns;                    // when it was last known to be in use
    struct malloc_sample sample;
    uint64_t calls;        // of a mapping: how many it stands for
    uint64_t mapped_bytes; // of a mapping: what is left of it
    uint64_t weight;       // as last emitted; 0 before that
    const struct thread *thread;
    const struct stack *stack; // both referenced
    bool is_waiting, is_dropped;
};

// A part of a sampled mapping that is still mapped.
struct range {
    uint64_t start, end;
    struct block *block;
};

struct native_blocks {
    struct process_sink *emitter;
    const struct malloc_channel *channel;
    uint32_t session;
    ARRAY(struct block *) all;  // oldest first
    ARRAY(struct range) ranges; // sorted, and disjoint
    struct map waiting;         // key_of a snapshot -> the block that has no stack yet
    struct map unmapped_starts; // of ranges, lately -> their `calls`; the sample of an mremap follows its unmap
    size_t first_unsent;        // no block before this one in `all` has yet to be emitted
    uint64_t last_id;
    uint64_t unmaps_done; // a position in the log
    uint64_t heap_start, heap_end;
    bool knows_heap;
};

struct native_blocks *native_blocks__new(struct process_sink *emitter, const struct malloc_channel *channel,
                                         uint32_t session)
{
    struct native_blocks *blocks = mem_new(struct native_blocks);
    *blocks = (struct native_blocks){ .emitter = emitter, .channel = channel, .session = session };
    blocks->unmaps_done = channel->header.unmap_count;
    return blocks;
}

static void free_block(struct block *block)
{
    dictionary_unref(block->thread);
    dictionary_unref(block->stack);
    free(block);
}

void native_blocks__free(struct native_blocks *blocks)
{
    if (!blocks)
        return;
    array__each (block, &blocks->all)
        free_block(*block);
    array__free(&blocks->all);
    array__free(&blocks->ranges);
    map__free(&blocks->waiting);
    map__free(&blocks->unmapped_starts);
    free(blocks);
}

static bool is_mapping(const struct malloc_sample *sample)
{
    return sample->call == CALL_MMAP || sample->call == CALL_MREMAP;
}

// The index of the first range that ends above `address`.
static size_t range_above(const struct native_blocks *blocks, uint64_t address)
{
    size_t low = 0, high = blocks->ranges.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (blocks->ranges.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert_range(struct native_blocks *blocks, size_t at, struct range range)
{
    struct range *ranges = array__reserve(&blocks->ranges, 1);
    memmove(ranges + at + 1, ranges + at, (blocks->ranges.count++ - at) * sizeof(*ranges));
    ranges[at] = range;
}

// Unmaps a span from the mappings that were made before `position` in the log.
static void unmap(struct native_blocks *blocks, uint64_t start, uint64_t end, uint64_t position, uint64_t time_ns)
{
    for (size_t at = range_above(blocks, start); at < blocks->ranges.count && blocks->ranges.items[at].start < end;) {
        struct range *range = &blocks->ranges.items[at], whole = *range;
        if (whole.block->sample.serial > position) {
            at++;
            continue;
        }
        if (blocks->unmapped_starts.count >= MAX_UNMAPPED_STARTS)
            map__clear(&blocks->unmapped_starts);
        if (whole.start <= start)
            map__put_number(&blocks->unmapped_starts, start, whole.block->calls);
        whole.block->mapped_bytes -= MIN(whole.end, end) - MAX(whole.start, start);
        if (!whole.block->mapped_bytes)
            whole.block->freed_ns = MAX(time_ns, whole.block->allocated_ns + 1);

        memmove(range, range + 1, (--blocks->ranges.count - at) * sizeof(*range));
        if (whole.start < start)
            insert_range(blocks, at++, (struct range){ whole.start, start, whole.block });
        if (end < whole.end)
            insert_range(blocks, at++, (struct range){ end, whole.end, whole.block });
    }
}

// For when it is not known which mappings still exist. Their last events stand until the next snapshot leaves them out.
static void drop_mappings(struct native_blocks *blocks)
{
    size_t count = 0;
    array__each (range, &blocks->ranges) {
        count += !range->block->is_dropped;
        range->block->is_dropped = true;
    }
    blocks->ranges.count = 0;
    process_sink__count_loss(blocks->emitter, LOSS_NATIVE_UNTRACKED, count);
}

static uint64_t page_end(uint64_t start, uint64_t length)
{
    return roundup(start + length, (uint64_t)getpagesize());
}

// Stops at an entry whose call has not returned yet.
static void read_unmaps(struct native_blocks *blocks, uint64_t until, uint64_t time_ns)
{
    const struct malloc_channel *channel = blocks->channel;
    for (size_t read = 0; blocks->unmaps_done < until && read < MALLOC_UNMAPS; read++, blocks->unmaps_done++) {
        const struct malloc_unmap *entry = &channel->unmaps[blocks->unmaps_done % MALLOC_UNMAPS];
        bool is_filled = entry->position == blocks->unmaps_done + 1;
        uint64_t start = entry->start, length = entry->length, count = channel->header.unmap_count;
        if (count - blocks->unmaps_done > MALLOC_UNMAPS || blocks->ranges.count > 2 * MAX_RANGES) {
            drop_mappings(blocks);
            blocks->unmaps_done = count;
            return;
        }
        if (!is_filled)
            return;
        if (length && length < MAX_SIZE && start < UINT64_MAX - 2 * MAX_SIZE)
            unmap(blocks, start, page_end(start, length), blocks->unmaps_done, time_ns);
    }
}

// The hooks cannot tell whether mremap moves anonymous memory, so it counts only if the old mapping was sampled.
// Returns the number of calls that the old one stood for, or 0.
static uint64_t calls_before_remap(struct native_blocks *blocks, uint64_t old_address)
{
    size_t at = range_above(blocks, old_address);
    uint64_t calls = map__number(&blocks->unmapped_starts, old_address);
    map__remove(&blocks->unmapped_starts, old_address);
    return at < blocks->ranges.count && blocks->ranges.items[at].start <= old_address
               ? blocks->ranges.items[at].block->calls
               : calls;
}

static bool add_mapping(struct native_blocks *blocks, struct block *block)
{
    struct malloc_sample *sample = &block->sample;
    read_unmaps(blocks, sample->serial, block->allocated_ns);
    block->calls = sample->weight / sample->size;
    if (sample->call == CALL_MREMAP &&
        __builtin_mul_overflow(block->calls, calls_before_remap(blocks, sample->old_address), &block->calls))
        return false;
    uint64_t end = page_end(sample->address, sample->size);
    unmap(blocks, sample->address, end, UINT64_MAX, block->allocated_ns);
    block->mapped_bytes = sample->size = end - sample->address;
    if (!block->calls || __builtin_mul_overflow(block->calls, sample->size, &sample->weight))
        return false;
    block->is_dropped =
        blocks->ranges.count >= MAX_RANGES || blocks->channel->header.unmap_count - sample->serial > MALLOC_UNMAPS / 2;
    if (block->is_dropped)
        return true;
    insert_range(blocks, range_above(blocks, sample->address), (struct range){ sample->address, end, block });
    // The log may have been read past its unmap already. Reading an entry twice changes no other mapping.
    blocks->unmaps_done = MIN(blocks->unmaps_done, sample->serial);
    return true;
}

static uint64_t key_of(const struct snapshot *snapshot)
{
    return snapshot->record.time_ns * 0x9e3779b97f4a7c15 + snapshot->record.tid;
}

static bool read_sample(const struct snapshot *snapshot, struct malloc_sample *sample)
{
    uint64_t offset = snapshot->registers[REGISTER_FIRST_ARGUMENT] - snapshot->stack_address;
    if (offset > snapshot->stack_size || snapshot->stack_size - offset < sizeof(*sample))
        return false;
    memcpy(sample, snapshot__stack(snapshot) + offset, sizeof(*sample));
    // Under overload BPF keeps only some of the samples.
    return sample->call < CALL_COUNT && sample->size && sample->size < MAX_SIZE && sample->weight >= sample->size &&
           sample->address < UINT64_MAX - 2 * MAX_SIZE &&
           !__builtin_mul_overflow(sample->weight, snapshot->weight, &sample->weight) && sample->weight &&
           sample->weight < INT64_MAX;
}

void native_blocks__take(struct native_blocks *blocks, const struct snapshot *snapshot)
{
    uint64_t time_ns = snapshot->record.time_ns;
    struct block made = { .allocated_ns = time_ns, .seen_ns = time_ns, .is_waiting = true };
    bool is_valid = read_sample(snapshot, &made.sample);
    if ((is_valid && made.sample.session != blocks->session) || map__get(&blocks->waiting, key_of(snapshot)))
        return;
    if (!is_valid || blocks->all.count >= MAX_BLOCKS) {
        process_sink__count_loss(blocks->emitter, LOSS_NATIVE_SAMPLES, 1);
        return;
    }
    // Readers tell blocks apart by this alone, even those of different processes and recordings.
    made.id = blocks->last_id = MAX(time_ns, blocks->last_id + 1);
    struct block *block = mem_copy(&made, sizeof(made));
    if (!is_mapping(&block->sample)) {
        block->is_dropped = block->sample.slot >= MALLOC_SLOTS;
    } else if (!add_mapping(blocks, block)) {
        free(block);
        return;
    }
    process_sink__count_loss(blocks->emitter, LOSS_NATIVE_UNTRACKED, block->is_dropped);
    array__push(&blocks->all, block);
    map__put(&blocks->waiting, key_of(snapshot), block);
}

// Whether the frame is the outermost one of the hooks in agent/malloc_hooks.c.
static bool is_wrapper(const struct frame *frame)
{
    const char *name = frame->method->name->text;
    return text_starts_with(name, "weft_") || text_starts_with(name, "reallocate");
}

// Replaces the frames of the hooks with one for the function that was called. If the caller is the agent itself, its
// frames stay, so that its memory is not taken for the application's.
static const struct stack *stack_from_caller(struct dictionary *dict, const struct stack *stack, enum malloc_call call)
{
    static const char *const names[CALL_COUNT] = {
        [CALL_MALLOC] = "malloc",         [CALL_CALLOC] = "calloc",    [CALL_REALLOC] = "realloc",
        [CALL_ALIGNED] = "aligned_alloc", [CALL_NEW] = "operator new", [CALL_MMAP] = "mmap",
        [CALL_MREMAP] = "mremap",
    };
    size_t depth = stack ? stack->depth : 0, own = 0;
    while (own < depth && frame__is_in(stack->frames[own], AGENT_FILE_NAME) &&
           !(own && is_wrapper(stack->frames[own - 1])))
        own++;
    const struct frame **frames = (const struct frame **)mem_zeroed(1 + depth - own, sizeof(*frames));
    frames[0] = dictionary__native_frame(dict, LIBRARY_ALLOCATOR, names[call], FRAME_NATIVE);
    for (size_t i = own; i < depth; i++)
        frames[1 + i - own] = stack->frames[i];
    stack = dictionary__stack(dict, frames, 1 + depth - own);
    free((void *)frames);
    return stack;
}

void native_blocks__set_stack(struct native_blocks *blocks, const struct snapshot *snapshot,
                              const struct thread *thread, const struct stack *stack)
{
    struct block *block = map__remove(&blocks->waiting, key_of(snapshot));
    if (!block)
        return;
    block->is_waiting = false;
    dictionary_ref(block->thread = thread);
    dictionary_ref(block->stack =
                       stack_from_caller(process_sink__dictionary(blocks->emitter), stack, block->sample.call));
}

bool native_blocks__is_waiting(const struct native_blocks *blocks)
{
    return blocks->waiting.count;
}

void native_blocks__set_heap(struct native_blocks *blocks, uint64_t start, uint64_t end)
{
    blocks->heap_start = start;
    blocks->heap_end = end;
    blocks->knows_heap = true;
}

// A chunk has a header of 8 bytes and is a multiple of 16, and at least 32. A large block may have a mapping of its
// own, and then lies 16 bytes into a page.
struct arena_use native_blocks__arena_use(const struct native_blocks *blocks)
{
    double bytes = 0, variance = 0;
    array__each (block, &blocks->all) {
        const struct malloc_sample *sample = &(*block)->sample;
        if (is_mapping(sample) || (*block)->freed_ns ||
            (sample->size >= 128 * KIB && sample->address % (4 * KIB) == 16))
            continue;
        double chunk = (double)MAX(roundup(sample->size + 8, 16), 32);
        double room = chunk * (double)sample->weight / (double)sample->size;
        bytes += room;
        variance += room * (room - chunk);
    }
    return (struct arena_use){ bytes, sqrt(variance) };
}

static struct event event_of(const struct block *block, enum event_kind kind, uint64_t time_ns)
{
    uint64_t size = is_mapping(&block->sample) ? block->weight / block->calls : block->sample.size;
    return (struct event){ .kind = kind,
                           .time_ns = time_ns,
                           .thread = block->thread,
                           .stack = block->stack,
                           .weight = block->weight,
                           .native = { .id = block->id, .size = size, .allocated_ns = block->allocated_ns } };
}

static void emit(struct native_blocks *blocks, const struct block *block, enum event_kind kind, uint64_t time_ns)
{
    struct event event = event_of(block, kind, time_ns);
    process_sink__emit(blocks->emitter, &event);
}

// If the slot holds another block already, all that is known is when this one was last seen.
static void check_slot(const struct native_blocks *blocks, struct block *block, uint64_t until_ns)
{
    const struct malloc_slot *slot = &blocks->channel->slots[block->sample.slot];
    uint64_t lifetime_ns = slot->lifetime_ns;
    if (slot->serial != block->sample.serial)
        block->freed_ns = block->seen_ns + 1;
    else if (lifetime_ns && lifetime_ns < until_ns - MIN(block->allocated_ns, until_ns))
        block->freed_ns = block->allocated_ns + lifetime_ns;
    else
        block->seen_ns = MAX(block->seen_ns, until_ns);
}

static bool is_in_heap(const struct native_blocks *blocks, const struct block *block)
{
    return is_mapping(&block->sample) && block->sample.address >= blocks->heap_start &&
           block->sample.address < blocks->heap_end;
}

static bool is_ready(const struct native_blocks *blocks, const struct block *block)
{
    return !block->is_waiting && (blocks->knows_heap || !is_mapping(&block->sample));
}

// Emits what has happened to the block. Returns whether to keep it.
static bool update(struct native_blocks *blocks, struct block *block, uint64_t until_ns)
{
    bool is_mapped = is_mapping(&block->sample);
    if (!is_mapped && !block->freed_ns && !block->is_dropped)
        check_slot(blocks, block, until_ns);
    if (!is_ready(blocks, block))
        return true;
    if (is_in_heap(blocks, block))
        return !block->freed_ns && !block->is_dropped;
    if (!block->weight) {
        block->weight = block->sample.weight;
        emit(blocks, block, EVENT_MALLOC, block->allocated_ns);
        // A block that was never tracked must not look like a leak.
        block->freed_ns = block->is_dropped && !block->freed_ns ? block->allocated_ns + 1 : block->freed_ns;
    }
    if (block->freed_ns) {
        emit(blocks, block, EVENT_FREE, block->freed_ns);
    } else if (is_mapped && !block->is_dropped && block->calls * block->mapped_bytes != block->weight) {
        block->weight = block->calls * block->mapped_bytes;
        struct event event = event_of(block, EVENT_NATIVE_BLOCK, until_ns);
        event.native.is_update = true;
        process_sink__emit(blocks->emitter, &event);
    }
    return !block->freed_ns && !block->is_dropped;
}

void native_blocks__poll(struct native_blocks *blocks, uint64_t until_ns, bool is_thorough)
{
    read_unmaps(blocks, blocks->channel->header.unmap_count, until_ns);
    size_t kept =
        is_thorough ? 0 : MIN(blocks->first_unsent, blocks->all.count - MIN(blocks->all.count, NEWEST_BLOCKS));
    blocks->first_unsent = SIZE_MAX;
    for (size_t i = kept; i < blocks->all.count; i++) {
        struct block *block = blocks->all.items[i];
        if (!update(blocks, block, until_ns)) {
            free_block(block);
            continue;
        }
        if (!is_ready(blocks, block))
            blocks->first_unsent = MIN(blocks->first_unsent, kept);
        blocks->all.items[kept++] = block;
    }
    blocks->all.count = kept;
    blocks->first_unsent = MIN(blocks->first_unsent, kept);
}

void native_blocks__emit(struct native_blocks *blocks, uint64_t time_ns, bool last)
{
    array__each (block, &blocks->all) {
        if (!(*block)->weight || (*block)->allocated_ns > time_ns)
            continue;
        struct event event = event_of(*block, EVENT_NATIVE_BLOCK, time_ns);
        event.native.last = last;
        process_sink__emit(blocks->emitter, &event);
    }
}
