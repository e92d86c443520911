// The source of wall-clock samples for virtual threads that are not mounted. Such a thread is only an object on the
// heap, which the kernel never sees. At each tick weft reads a random sample of them from outside, so the JVM pays
// nothing, and weft pays the same for a thousand threads as for a million.
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "hotspot/thread_containers.h"
#include "hotspot/virtual_threads.h"
#include "model/frames.h"
#include "recorder/source.h"
#include "recorder/thread_names.h"

#define THREADS_PER_SECOND 640
#define MIN_THREADS 16 // at one tick
#define MAX_THREADS 128
#define LOOK_EVERY_NS (20 * MILLISECOND) // for the first virtual thread
#define MAX_CARRIED_NS SECOND            // ticks at which the heap is in doubt count for the next one, up to this
#define TOPIC "unmounted virtual threads"

// Samples with the same thread, stack and state are added up until the next flush.
struct pending_samples {
    struct event event; // its thread and stack are referenced
    double count;
};

struct read_thread {
    size_t offset; // of its snapshot
    double weight;
    enum unmounted_state state;
};

struct unmounted {
    struct process_state *process;
    bool has_virtual_threads;
    struct unmounted_states states;
    uint64_t looked_ns, sampled_ns;
    unsigned short random[3];
    struct map pending;
    uint64_t doubts;

    picked_objects picked;
    struct buffer snapshots;
    ARRAY(struct read_thread) threads;
    ARRAY(struct walk) walks;
};

static void *open_unmounted(struct process_state *process)
{
    if (!process->unwinder || !process->session->options.sampling.wall_ns)
        return NULL;
    struct unmounted *source = mem_new(struct unmounted);
    source->process = process;
    memcpy(source->random, &map_multiplier, sizeof(source->random));
    return source;
}

static void flush(void *state, __attribute__((unused)) uint64_t now_ns, __attribute__((unused)) bool end_of_chunk)
{
    struct unmounted *source = state;
    struct process_sink *sink = source->process->emitter;
    map__each (slot, &source->pending) {
        struct pending_samples *pending = slot->value;
        struct event *event = &pending->event;
        event->count = (uint64_t)MIN(pending->count + erand48(source->random), INT32_MAX);
        event->weight = event->count * source->process->session->options.sampling.wall_ns;
        if (event->count)
            process_sink__emit(sink, event);
        dictionary_unref(event->thread);
        dictionary_unref(event->stack);
        free(pending);
    }
    map__clear(&source->pending);
    process_sink__count_loss(sink, LOSS_JAVA_OBJECT, source->doubts);
    source->doubts = 0;
}

static void free_unmounted(void *state)
{
    struct unmounted *source = state;
    map__each (slot, &source->pending) {
        struct pending_samples *pending = slot->value;
        dictionary_unref(pending->event.thread);
        dictionary_unref(pending->event.stack);
        free(pending);
    }
    map__free(&source->pending);
    array__free(&source->picked);
    buffer__free(&source->snapshots);
    array__free(&source->threads);
    array__free(&source->walks);
    free(source);
}

static void look_for_virtual_threads(struct unmounted *source, struct java_heap *heap, uint64_t now_ns)
{
    if (now_ns < source->looked_ns + LOOK_EVERY_NS)
        return;
    source->looked_ns = source->sampled_ns = now_ns;
    java_heap__begin(heap);
    bool is_found = unmounted_states__read(&source->states, heap);
    bool tracks_all = is_found && thread_containers_track_all(heap);
    source->has_virtual_threads = is_found && java_heap__end(heap);
    if (source->has_virtual_threads && !tracks_all)
        process_sink__open_gap(source->process->emitter, TOPIC, "wall",
                               "it runs with -Djdk.trackAllThreads=false, so the waits of virtual threads are recorded "
                               "only if an executor started them; remove that option to see the rest");
}

// Returns false if the heap was in doubt.
static bool read_threads(struct unmounted *source, struct jvm *jvm, size_t limit)
{
    struct java_heap *heap = jvm->heap;
    struct jvm_state counters = { 0 };
    uint64_t changing = 0, time_ns = clock_now_ns();
    source->snapshots.size = source->threads.count = 0;
    java_heap__begin(heap);
    for (int i = 0; i < JVM_GLOBAL_WORDS && jvm->jvm_offsets.global_addresses[i]; i++)
        counters.globals[i] = remote_mem__word(java_heap__remote(heap), jvm->jvm_offsets.global_addresses[i]);
    thread_containers_sample(heap, limit, source->random, &source->picked);
    array__each (picked, &source->picked) {
        struct read_thread thread = { .offset = source->snapshots.size, .weight = picked->weight };
        thread.state = virtual_thread_read_unmounted(jvm, &source->states, picked->object, &source->snapshots);
        changing += thread.state == UNMOUNTED_CHANGING;
        if (thread.state == UNMOUNTED_NO || thread.state == UNMOUNTED_CHANGING)
            continue;
        struct snapshot *snapshot = (struct snapshot *)(source->snapshots.bytes + thread.offset);
        snapshot->record = (struct record){ .time_ns = time_ns, .type = RECORD_WALL };
        snapshot->flags |= SNAPSHOT_JVM_STATE;
        snapshot->jvm = counters;
        array__push(&source->threads, thread);
    }
    if (!java_heap__end(heap))
        return false;
    source->doubts += changing;
    return true;
}

// The JDK implements sleeping and blocking socket I/O by parking, a few frames below these methods.
static enum thread_state state_of(enum unmounted_state state, const struct stack *stack)
{
    enum { NEAR = 10 };
    if (state != UNMOUNTED_PARKED)
        return state == UNMOUNTED_BLOCKED ? THREAD_MONITOR : THREAD_NO_CARRIER;
    for (size_t i = 0; i < stack->depth && i < NEAR; i++) {
        if (frame__is_method(stack->frames[i], "java/lang/VirtualThread", "sleepNanos"))
            return THREAD_SLEEPING;
        if (frame__is_in_class(stack->frames[i], "sun/nio/ch/Poller"))
            return THREAD_SOCKET;
    }
    return THREAD_PARKED;
}

// A thread that stands for others gives up its own name for its group's, since its time is not its own.
static const struct thread *thread_of(struct process_sink *sink, const struct snapshot *snapshot, double weight)
{
    struct dictionary *dict = process_sink__dictionary(sink);
    char name[THREAD_NAME_CAPACITY];
    sampled_thread__name(&snapshot->mounted, name);
    return weight > 1 ? process_sink__virtual_thread(sink, NULL, dictionary__group_name(dict, name), 0)
                      : process_sink__virtual_thread(sink, NULL, dictionary__text(dict, name), snapshot->mounted.id);
}

static void add_samples(struct unmounted *source, const struct event *event, double count)
{
    uint64_t key = (uint64_t)event->thread->entry.id << 32 | event->stack->entry.id;
    key = key * (2 * THREAD_STATE_COUNT + 1) + event->state;
    struct pending_samples *pending;
    while ((pending = map__get(&source->pending, key)) &&
           (pending->event.thread != event->thread || pending->event.stack != event->stack ||
            pending->event.state != event->state))
        key++;
    if (!pending) {
        map__put(&source->pending, key, pending = mem_new(struct pending_samples));
        pending->event = *event;
        dictionary_ref(event->thread);
        dictionary_ref(event->stack);
    }
    pending->event.duration_ns = event__end_ns(event) - pending->event.time_ns;
    pending->count += count;
}

static void add_threads(struct unmounted *source, uint64_t from_ns, uint64_t to_ns, uint64_t ticks)
{
    struct process_state *process = source->process;
    source->walks.count = 0;
    array__each (thread, &source->threads) {
        const struct snapshot *snapshot = (const struct snapshot *)(source->snapshots.bytes + thread->offset);
        array__push(&source->walks, (struct walk){ .snapshot = snapshot, .last_chance = true });
    }
    if (source->walks.count)
        unwinder__walk(process->unwinder, source->walks.items, source->walks.count);

    double runnable = 0;
    for (size_t i = 0; i < source->threads.count; i++) {
        const struct read_thread *thread = &source->threads.items[i];
        const struct walk *walk = &source->walks.items[i];
        struct event event = {
            .kind = EVENT_WALL, .time_ns = from_ns, .duration_ns = to_ns - from_ns, .stack = walk->stack
        };
        if (thread->state == UNMOUNTED_STARTED) {
            const struct frame *frames[2] = { dictionary__native_frame(process->session->dict, LIBRARY_JVM,
                                                                       "new virtual thread", FRAME_NATIVE) };
            event.stack = process_sink__stack(process->emitter, frames, 1);
        } else {
            process->session->stats.stacks++;
            process->session->stats.whole_stacks += walk->outcome == WALK_WHOLE;
        }
        event.thread = thread_of(process->emitter, walk->snapshot, thread->weight);
        event.state = state_of(thread->state, event.stack);
        runnable += event.state == THREAD_NO_CARRIER ? thread->weight : 0;
        add_samples(source, &event, thread->weight * (double)ticks);
    }
    carrier_queue__add(&process->carrier_queue, to_ns, (uint64_t)MIN(ceil(runnable), INT32_MAX));
}

static enum poll_urgency poll_unmounted(void *state, enum retry retry, uint64_t now_ns)
{
    struct unmounted *source = state;
    struct jvm *jvm = process_state__jvm(source->process);
    if (source->process->ended_ns || retry == RETRY_LAST) {
        flush(source, now_ns, true);
        return POLL_IDLE;
    }
    if (!jvm || !jvm->heap || !jvm->jvm_offsets.java.chunk_stack || !source->process->session->has_started)
        return source->has_virtual_threads ? POLL_NORMAL : POLL_IDLE;
    // The first virtual thread starts a carrier, whose waits bring another poll.
    if (!source->has_virtual_threads)
        look_for_virtual_threads(source, jvm->heap, now_ns);
    if (!source->has_virtual_threads)
        return POLL_IDLE;

    uint64_t interval_ns = source->process->session->options.sampling.wall_ns;
    uint64_t from_ns = MAX(source->sampled_ns, now_ns - MIN(now_ns, MAX_CARRIED_NS + interval_ns));
    uint64_t ticks = now_ns / interval_ns - from_ns / interval_ns;
    size_t limit = MIN(MAX(ticks * interval_ns * THREADS_PER_SECOND / SECOND, MIN_THREADS), MAX_THREADS);
    if (ticks && read_threads(source, jvm, limit)) {
        source->doubts += from_ns / interval_ns - source->sampled_ns / interval_ns;
        source->sampled_ns = now_ns;
        add_threads(source, from_ns, now_ns, ticks);
    } else if (ticks && from_ns > source->sampled_ns) {
        source->doubts += from_ns / interval_ns - source->sampled_ns / interval_ns;
        source->sampled_ns = from_ns;
    }
    return POLL_NORMAL;
}

const struct source_ops unmounted_source = {
    .open = open_unmounted,
    .free = free_unmounted,
    .poll = poll_unmounted,
    .flush = flush,
};
