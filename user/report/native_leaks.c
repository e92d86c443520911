#include "report/native_leaks.h"

#include <string.h>
#include <sys/param.h>

#include "model/frames.h"
#include "report/pools.h"

#define FIRST_STEP (100 * MILLISECOND)
#define MAX_STEPS 120
#define MAX_LIVES 1000000
#define IN_FLIGHT_NS SECOND
// A block that stands for itself alone is as good evidence as this many bytes' worth of samples.
#define BYTES_PER_SAMPLE (256 * KIB)

// The blocks that come from one chain of calls. A site can have many chains, which differ in their native frames.
struct chain {
    uint64_t freed, largest_freed;
    // Of the blocks that remain at the end.
    uint64_t count, weight, largest, oldest_ns;
    bool is_estimate;
};

struct native_block {
    struct leak_site *site;
    struct chain *chain;
    const struct stack *stack;
    const struct thread *thread;
    struct event_context context;
    uint64_t weight, size, allocated_ns;
    uint64_t snapshot; // the number of the latest snapshot that had begun when the block was last heard of
};

// What a site's history needs of a block.
struct life {
    struct leak_site *site;
    uint64_t weight, samples, from_ns, to_ns;
};

// A site's history has a point at each multiple of `step_ns`, so a freed block is kept only if it lived at one of
// those.
struct native_process {
    const struct process *process;
    struct map blocks;                  // by id
    struct map chains, chains_by_stack; // the first owns them
    ARRAY(struct life) lives;
    uint64_t step_ns, first_ns, last_ns;
    uint64_t snapshots, snapshot_ns;
    bool has_frees;
};

static struct native_process *process_of(struct native_leaks *native, const struct event *event)
{
    struct native_process *process = map__get(&native->by_process, process__key(event->process));
    if (!process) {
        process = mem_new(struct native_process);
        *process = (struct native_process){ .step_ns = FIRST_STEP, .first_ns = event->time_ns };
        map__put(&native->by_process, process__key(event->process), process);
        array__push(&native->processes, process);
    }
    process->process = event->process;
    process->first_ns = MIN(process->first_ns, event->time_ns);
    process->last_ns = MAX(process->last_ns, event->time_ns);
    return process;
}

// A stack that extends a pool is shown as the pool alone.
static const struct stack *shown_stack(struct native_leaks *native, const struct stack *stack)
{
    const struct stack *shown = map__get(&native->shown_stacks, (uintptr_t)stack);
    if (shown)
        return shown;
    const struct pool *pool = pool_extended_by(stack);
    shown = stack;
    if (pool) {
        const struct frame *frames[] = {
            dictionary__native_frame(native->leaks.dict, LIBRARY_ALLOCATOR, pool->name, FRAME_NATIVE),
            stack->frames[stack->depth - 1],
        };
        shown = dictionary__stack(native->leaks.dict, frames, 1 + frame__is_in(frames[1], LIBRARY_PROCESS));
    }
    map__put(&native->shown_stacks, (uintptr_t)stack, shown);
    return shown;
}

static uint64_t samples_of(const struct native_block *block)
{
    return block->weight == block->size ? MAX(block->size / BYTES_PER_SAMPLE, 1) : 1;
}

static bool spans_a_step(const struct life *life, uint64_t step_ns)
{
    return life->from_ns / step_ns < life->to_ns / step_ns;
}

static void double_step(struct native_process *process)
{
    process->step_ns *= 2;
    size_t kept = 0;
    array__each (life, &process->lives) {
        if (spans_a_step(life, process->step_ns))
            process->lives.items[kept++] = *life;
    }
    process->lives.count = kept;
}

static void add_life(struct native_process *process, const struct native_block *block, uint64_t to_ns)
{
    struct life life = { block->site, block->weight, samples_of(block), block->allocated_ns, to_ns };
    if (spans_a_step(&life, process->step_ns))
        array__push(&process->lives, life);
}

// The same calls give another stack each time one of their methods is compiled.
static struct chain *chain_of(struct native_process *process, const struct stack *stack)
{
    struct chain *chain = map__get(&process->chains_by_stack, (uintptr_t)stack);
    if (chain)
        return chain;
    uint64_t key = 0;
    for (size_t i = 0; i < stack->depth; i++)
        key = ((key ^ key >> 29) + stack->frames[i]->method->entry.id) * 0x9e3779b97f4a7c15 + stack->frames[i]->line;
    if (!(chain = map__get(&process->chains, key)))
        map__put(&process->chains, key, chain = mem_new(struct chain));
    map__put(&process->chains_by_stack, (uintptr_t)stack, chain);
    return chain;
}

static struct native_block block_of(struct native_leaks *native, struct native_process *process,
                                    const struct event *event)
{
    struct native_block block = {
        .stack = shown_stack(native, event->stack),
        .thread = event->thread,
        .context = event->context,
        .weight = event->weight,
        .size = event->native.size,
        .allocated_ns = event->kind == EVENT_MALLOC ? event->time_ns : MIN(event->native.allocated_ns, event->time_ns),
    };
    block.site = leaks__site(&native->leaks, event->process, block.stack, 0);
    block.chain = chain_of(process, block.stack);
    return block;
}

// weft's frees repeat their block, whose allocation may lie before the time that was read.
static void take_free(struct native_leaks *native, struct native_process *process, const struct event *event)
{
    process->has_frees = true;
    struct native_block *known = map__remove(&process->blocks, event->native.id);
    if (!known && !event->weight)
        return;
    struct native_block block = known ? *known : block_of(native, process, event);
    free(known);
    block.chain->freed++;
    block.chain->largest_freed = MAX(block.chain->largest_freed, block.size);
    block.site->dead_samples++;
    block.site->dead_lifetime_ns += event->time_ns - MIN(block.allocated_ns, event->time_ns);
    add_life(process, &block, event->time_ns);
    while (process->lives.count > MAX_LIVES && process->step_ns < UINT64_MAX / 2)
        double_step(process);
}

static void take(struct native_leaks *native, const struct event *event)
{
    struct native_process *process = process_of(native, event);
    if (event->kind == EVENT_FREE) {
        take_free(native, process, event);
        return;
    }
    if (event->kind == EVENT_NATIVE_BLOCK && !event->native.is_update && event->time_ns != process->snapshot_ns) {
        process->snapshots++;
        process->snapshot_ns = event->time_ns;
    }
    struct native_block *block = map__get(&process->blocks, event->native.id);
    if (!block)
        map__put(&process->blocks, event->native.id, block = mem_new(struct native_block));
    *block = block_of(native, process, event);
    block->snapshot = process->snapshots;
}

static int by_time(const void *one, const void *other)
{
    const struct event *a = one, *b = other;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void take_unsorted(struct native_leaks *native)
{
    if (native->unsorted.count)
        qsort(native->unsorted.items, native->unsorted.count, sizeof(struct event), by_time);
    array__each (event, &native->unsorted)
        take(native, event);
    native->unsorted.count = 0;
}

// async-profiler's events are in no order within a chunk, and its ids are addresses, which are reused.
void native_leaks__add(struct native_leaks *native, const struct event *event, const struct stack *stack,
                       uint64_t chunk)
{
    struct event copy = *event;
    copy.stack = stack;
    if (chunk != native->chunk)
        take_unsorted(native);
    native->chunk = chunk;
    if (event->process)
        take(native, &copy);
    else
        array__push(&native->unsorted, copy);
}

// A later snapshot lacks a block if its free was lost, or weft had ceased to follow it.
static bool remains(const struct native_process *process, const struct native_block *block)
{
    return block->snapshot == process->snapshots;
}

// At any moment, code that frees all that it takes has some blocks in use. A chain is taken for such code if all its
// blocks are young, and it has either freed more than that or rests on one sample. A buffer that realloc keeps
// enlarging is young too, but larger than any before it.
static bool is_in_flight(const struct chain *chain)
{
    bool frees_most = chain->freed >= chain->count && (chain->is_estimate || chain->largest <= chain->largest_freed);
    return chain->oldest_ns < IN_FLIGHT_NS && (frees_most || (chain->count == 1 && chain->is_estimate));
}

static void sum_chains(const struct native_process *process)
{
    map__each (slot, &process->blocks) {
        const struct native_block *block = slot->value;
        struct chain *chain = block->chain;
        if (!remains(process, block))
            continue;
        chain->count++;
        chain->weight += block->weight;
        chain->largest = MAX(chain->largest, block->size);
        chain->oldest_ns = MAX(chain->oldest_ns, process->last_ns - block->allocated_ns);
        chain->is_estimate |= block->weight > block->size;
    }
}

static void add_survivors(struct native_leaks *native, struct native_process *process, struct heap *heap)
{
    sum_chains(process);
    map__each (slot, &process->blocks) {
        const struct native_block *block = slot->value;
        if (!remains(process, block) || is_in_flight(block->chain))
            continue;
        leaks__site(&native->leaks, process->process, block->stack, block->chain->weight);
        block->site->variance += (double)block->weight * (double)(block->weight - MIN(block->size, block->weight));
        array__push(&heap->survivors, (struct survivor){ .site = block->site,
                                                         .stack = block->stack,
                                                         .thread = block->thread,
                                                         .context = block->context,
                                                         .bytes = block->weight,
                                                         .age_ns = process->last_ns - block->allocated_ns });
        array__push(&process->lives,
                    (struct life){ block->site, block->weight, samples_of(block), block->allocated_ns, UINT64_MAX });
    }
}

// The last point of each history is at the end, and the others at multiples of the step.
static void add_histories(struct native_process *process, struct heap *heap)
{
    uint64_t step_ns = process->step_ns;
    while ((heap->last_ns - heap->first_ns) / step_ns > MAX_STEPS)
        step_ns *= 2;
    uint64_t first_step = heap->first_ns / step_ns + 1, count = heap->last_ns / step_ns + 1 - first_step + 1;
    heap->snapshots = count;
    heap->first_ns = MIN(first_step * step_ns, heap->last_ns);
    array__each (life, &process->lives) {
        struct leak_site *site = life->site;
        for (uint64_t i = site->history.count; i < count; i++)
            array__push(&site->history,
                        (struct retained){ .time_ns = i + 1 < count ? (first_step + i) * step_ns : heap->last_ns });
        array__each (point, &site->history) {
            bool is_end = point->time_ns == heap->last_ns;
            if (is_end ? life->to_ns == UINT64_MAX : life->from_ns < point->time_ns && point->time_ns <= life->to_ns) {
                point->bytes += life->weight;
                point->samples += life->samples;
            }
        }
    }
}

static void drop_empty_sites(struct leaks *leaks)
{
    size_t kept = 0;
    array__each (entry, &leaks->sites) {
        struct leak_site *site = *entry;
        if (site->samples) {
            leaks->sites.items[kept++] = site;
        } else {
            array__free(&site->history);
            free(site);
        }
    }
    leaks->sites.count = kept;
}

void native_leaks__judge(struct native_leaks *native, uint64_t start_ns, bool of_whole_sites)
{
    take_unsorted(native);
    array__each (entry, &native->processes) {
        struct native_process *process = *entry;
        // async-profiler can be told to record no frees.
        if (!process->process && !process->has_frees)
            continue;
        struct heap *heap = leaks__heap(&native->leaks, process->process);
        if (process->process)
            process->first_ns = MIN(process->first_ns, MAX(start_ns, process->process->info.start_ns));
        heap->first_ns = process->first_ns;
        heap->last_ns = heap->snapshot_ns = heap->whole_ns = process->last_ns;
        heap->has_site_events = heap->is_native = true;
        add_survivors(native, process, heap);
        add_histories(process, heap);
    }
    array__each (site, &native->leaks.sites) {
        const struct pool *pool =
            (*site)->stack && (*site)->stack->depth ? pool_of_frame((*site)->stack->frames[0]) : NULL;
        (*site)->grows_in_warm_up = pool && pool->grows_in_warm_up;
    }
    leaks__judge(&native->leaks, of_whole_sites);
    drop_empty_sites(&native->leaks);
}

void native_leaks__free(struct native_leaks *native)
{
    array__each (process, &native->processes) {
        map__each (slot, &(*process)->blocks)
            free(slot->value);
        map__each (slot, &(*process)->chains)
            free(slot->value);
        map__free(&(*process)->blocks);
        map__free(&(*process)->chains);
        map__free(&(*process)->chains_by_stack);
        array__free(&(*process)->lives);
        free(*process);
    }
    array__free(&native->processes);
    array__free(&native->unsorted);
    map__free(&native->by_process);
    map__free(&native->shown_stacks);
    leaks__free(&native->leaks);
}

static bool makes_direct_buffer(const struct leak_site *site)
{
    for (size_t i = 0; i < site->stack->depth; i++) {
        if (strcmp(site->stack->frames[i]->method->type->name->text, "java/nio/DirectByteBuffer") == 0)
            return true;
    }
    return false;
}

const char *native_site__title(const struct leak_site *site)
{
    const struct frame *innermost = site->stack->frames[0];
    return makes_direct_buffer(site)                    ? "direct buffers"
           : frame__is_in(innermost, LIBRARY_ALLOCATOR) ? innermost->method->name->text
                                                        : "malloc";
}

const char *native_site__advice(const struct leak_site *site)
{
    const struct pool *pool = pool_of_frame(site->stack->frames[0]);
    if (pool)
        return pool->advice;
    return makes_direct_buffer(site) ? "A direct buffer is freed only once a GC finds it dead, so some may be garbage. "
                                       "--live-gc --live-roots shows which are alive"
                                     : NULL;
}
