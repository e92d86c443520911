// The source of wall-clock samples and lock waits for virtual threads that are not mounted. Such a thread is only an
// object on the heap, which the kernel never sees. At each tick weft reads a random sample of them from outside, so the
// JVM pays nothing, and weft pays the same for a thousand threads as for a million.
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "hotspot/locks.h"
#include "model/frames.h"
#include "recorder/source.h"
#include "recorder/span_source.h"
#include "recorder/thread_names.h"
#include "recorder/unmounted_deadlocks.h"

#define THREADS_PER_SECOND 640
#define MIN_THREADS 16 // at one tick
#define MAX_THREADS 128
#define LOOK_EVERY_NS (20 * MILLISECOND) // for the first virtual thread
#define MAX_CARRIED_NS SECOND            // ticks at which the heap is in doubt count for the next one, up to this
#define LOCK_INTERVAL_NS (25 * MILLISECOND)
#define ATTEMPTS 3
#define TOPIC "unmounted virtual threads"

// Samples with the same thread, stack, state and span are added up until the next flush.
struct pending_samples {
    struct event event; // its thread, stack and labels are referenced
    double count;
};

struct read_thread {
    size_t offset; // of its snapshot
    double weight;
    enum unmounted_state state;
    struct sampled_lock lock;
    struct event_context context;
};

struct unmounted {
    struct process_state *process;
    bool has_virtual_threads;
    struct unmounted_states states;
    uint64_t looked_ns, sampled_ns;
    unsigned short random[3];
    struct map pending;
    uint64_t doubts;
    struct lock_samples lock_samples;
    struct holder_search search;
    struct unmounted_deadlocks *deadlocks;

    picked_objects picked, holders;
    struct buffer snapshots;
    ARRAY(struct read_thread) threads;
    ARRAY(struct walk) walks;
};

static void *open_unmounted(struct process_state *process)
{
    const struct sampling *sampling = &process->session->options.sampling;
    if (!process->unwinder || !(sampling->wall_ns || sampling->locks))
        return NULL;
    struct unmounted *source = mem_new(struct unmounted);
    source->process = process;
    source->deadlocks = unmounted_deadlocks__new(process, &source->states, &source->search);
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
        dictionary_unref(event->context.labels);
        free(pending);
    }
    map__clear(&source->pending);
    lock_samples__flush(&source->lock_samples, sink);
    unmounted_deadlocks__flush(source->deadlocks);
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
        dictionary_unref(pending->event.context.labels);
        free(pending);
    }
    map__free(&source->pending);
    lock_samples__flush(&source->lock_samples, NULL);
    unmounted_deadlocks__free(source->deadlocks);
    holder_search__free(&source->search);
    array__free(&source->holders);
    array__free(&source->picked);
    buffer__free(&source->snapshots);
    array__free(&source->threads);
    array__free(&source->walks);
    free(source);
}

// Returns false if that is still to be done.
static bool look_for_virtual_threads(struct unmounted *source, struct java_heap *heap, uint64_t now_ns)
{
    if (now_ns < source->looked_ns + LOOK_EVERY_NS)
        return false;
    source->looked_ns = source->sampled_ns = now_ns;
    java_heap__begin(heap);
    bool is_found = unmounted_states__read(&source->states, heap);
    bool tracks_all = is_found && thread_containers_track_all(heap);
    bool is_sure = java_heap__end(heap);
    source->has_virtual_threads = is_found && is_sure;
    if (source->has_virtual_threads && !tracks_all)
        process_sink__open_gap(source->process->emitter, TOPIC, "wall, lock",
                               "it runs with -Djdk.trackAllThreads=false, so the waits of virtual threads are recorded "
                               "only if an executor started them; remove that option to see the rest");
    return is_sure;
}

// What one reading is for.
struct tick {
    uint64_t from_ns, to_ns;
    uint64_t wall_ticks;
    bool wants_locks;
};

// The lock counts if it is the same before and after the frames are copied.
static enum unmounted_state read_with_lock(struct unmounted *source, struct jvm *jvm, const struct tick *tick,
                                           uint64_t object, const struct snapshot *common, struct read_thread *thread)
{
    struct awaited_lock lock = awaited_lock_of(jvm, &source->states, object);
    for (int i = 0; i < ATTEMPTS; i++) {
        if (!lock.is_unmounted || (lock.kind == LOCK_NONE && !tick->wall_ticks))
            return UNMOUNTED_NO;
        source->snapshots.size = thread->offset;
        enum unmounted_state state =
            virtual_thread_read_unmounted(jvm, &source->states, object, common, &source->snapshots);
        if (state == UNMOUNTED_NO || state == UNMOUNTED_CHANGING)
            return state;
        uint64_t before = lock.address;
        lock = awaited_lock_of(jvm, &source->states, object);
        if (lock.address != before || !lock.is_unmounted)
            continue;
        uint64_t holder = holder_search__holder(&source->search, jvm, &lock);
        sampled_lock__read(&thread->lock, jvm, &lock, holder == object ? 0 : holder);
        if (holder && lock.is_indefinite)
            array__push(&source->holders, (struct picked_object){ holder, 1 });
        return state;
    }
    return UNMOUNTED_CHANGING;
}

// Returns false if the heap was in doubt.
static bool read_threads(struct unmounted *source, struct jvm *jvm, const struct tick *tick, size_t limit)
{
    struct java_heap *heap = jvm->heap;
    struct snapshot common = { .record = { .time_ns = clock_now_ns(), .type = RECORD_WALL },
                               .flags = SNAPSHOT_JVM_STATE };
    uint64_t changing = 0, unread_spans = 0;
    source->snapshots.size = source->threads.count = source->holders.count = 0;
    java_heap__begin(heap);
    for (int i = 0; i < JVM_GLOBAL_WORDS && jvm->jvm_offsets.global_addresses[i]; i++)
        common.jvm.globals[i] = remote_mem__word(java_heap__remote(heap), jvm->jvm_offsets.global_addresses[i]);
    thread_containers_sample(heap, limit, source->random, &source->picked);
    holder_search__begin(&source->search, &source->picked);
    array__each (picked, &source->picked) {
        struct read_thread thread = { .offset = source->snapshots.size, .weight = picked->weight };
        struct event_context before = span_source__of_thread(source->process->spans, heap, picked->object);
        thread.state = tick->wants_locks ? read_with_lock(source, jvm, tick, picked->object, &common, &thread)
                                         : virtual_thread_read_unmounted(jvm, &source->states, picked->object, &common,
                                                                         &source->snapshots);
        changing += thread.state == UNMOUNTED_CHANGING;
        if (thread.state == UNMOUNTED_NO || thread.state == UNMOUNTED_CHANGING)
            continue;
        // Like the lock, the span counts if it is the same before and after the frames are copied.
        thread.context = span_source__of_thread(source->process->spans, heap, picked->object);
        if (!event_context__equals(&before, &thread.context)) {
            thread.context = (struct event_context){ 0 };
            unread_spans++;
        }
        array__push(&source->threads, thread);
    }
    if (tick->wants_locks)
        unmounted_deadlocks__read(source->deadlocks, jvm, &source->holders, &common);
    if (!java_heap__end(heap))
        return false;
    source->doubts += changing;
    process_sink__count_loss(source->process->emitter, LOSS_SPAN, unread_spans);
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
    key = key * (2 * THREAD_STATE_COUNT + 1) + event->state + event->context.span_id;
    struct pending_samples *pending;
    while ((pending = map__get(&source->pending, key)) &&
           (pending->event.thread != event->thread || pending->event.stack != event->stack ||
            pending->event.state != event->state || !event_context__equals(&pending->event.context, &event->context)))
        key++;
    if (!pending) {
        map__put(&source->pending, key, pending = mem_new(struct pending_samples));
        pending->event = *event;
        dictionary_ref(event->thread);
        dictionary_ref(event->stack);
        dictionary_ref(event->context.labels);
    }
    pending->event.duration_ns = event__end_ns(event) - pending->event.time_ns;
    pending->count += count;
}

static void add_lock_sample(struct unmounted *source, const struct read_thread *thread, const struct event *sample,
                            double weight)
{
    struct event wait = sampled_lock__event(&thread->lock, source->process, false);
    wait.time_ns = sample->time_ns;
    wait.duration_ns = sample->duration_ns;
    wait.weight = (uint64_t)MIN(weight * (double)sample->duration_ns, 1e17);
    wait.thread = sample->thread;
    wait.stack = sample->stack;
    wait.context = sample->context;
    lock_samples__add(&source->lock_samples, &wait);
}

// Adds the time of `weight` threads, out of a group of `group_size`.
static void add_share(struct unmounted *source, const struct tick *tick, const struct read_thread *thread,
                      struct event event, double weight, double group_size)
{
    const struct snapshot *snapshot = (const struct snapshot *)(source->snapshots.bytes + thread->offset);
    event.thread = thread_of(source->process->emitter, snapshot, group_size);
    if (tick->wall_ticks)
        add_samples(source, &event, weight * (double)tick->wall_ticks);
    if (thread->lock.kind > LOCK_NONE && !unmounted_deadlocks__has(source->deadlocks, snapshot->mounted.id))
        add_lock_sample(source, thread, &event, weight);
}

static void add_threads(struct unmounted *source, const struct tick *tick)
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
        struct event event = { .kind = EVENT_WALL,
                               .time_ns = tick->from_ns,
                               .duration_ns = tick->to_ns - tick->from_ns,
                               .stack = walk->stack };
        if (thread->state == UNMOUNTED_STARTED) {
            const struct frame *frames[2] = { dictionary__native_frame(process->session->dict, LIBRARY_JVM,
                                                                       "new virtual thread", FRAME_NATIVE) };
            event.stack = process_sink__stack(process->emitter, frames, 1);
        } else {
            process->session->stats.stacks++;
            process->session->stats.whole_stacks += walk->outcome == WALK_WHOLE;
        }
        event.state = state_of(thread->state, event.stack);
        runnable += event.state == THREAD_NO_CARRIER ? thread->weight : 0;
        // A trace gets only its own thread's time. The time of those that the thread stands for goes to its endpoint.
        double own = event_context__has_trace(&thread->context) ? MIN(thread->weight, 1) : 0;
        event.context = thread->context;
        if (own > 0)
            add_share(source, tick, thread, event, own, own);
        event.context = (struct event_context){ .labels = thread->context.labels };
        if (thread->weight > own)
            add_share(source, tick, thread, event, thread->weight - own, thread->weight);
    }
    if (tick->wants_locks)
        unmounted_deadlocks__commit(source->deadlocks, tick->to_ns);
    if (tick->wall_ticks)
        carrier_queue__add(&process->carrier_queue, tick->to_ns, (uint64_t)MIN(ceil(runnable), INT32_MAX));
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
    const struct sampling *sampling = &source->process->session->options.sampling;
    uint64_t wall_ns = sampling->wall_ns;
    bool wants_locks = sampling->locks && source->process->config.agent.locks && jvm_locks__are_readable(jvm);
    if (!wall_ns && !wants_locks) {
        source->sampled_ns = now_ns;
        return POLL_IDLE;
    }
    // The first virtual thread starts a carrier, which brings another poll.
    if (!source->has_virtual_threads && !look_for_virtual_threads(source, jvm->heap, now_ns))
        return POLL_NORMAL;
    if (!source->has_virtual_threads)
        return POLL_IDLE;

    uint64_t interval_ns = !wants_locks || (wall_ns && wall_ns < LOCK_INTERVAL_NS) ? wall_ns : LOCK_INTERVAL_NS;
    uint64_t from_ns = MAX(source->sampled_ns, now_ns - MIN(now_ns, MAX_CARRIED_NS + interval_ns));
    uint64_t ticks = now_ns / interval_ns - from_ns / interval_ns;
    struct tick tick = { from_ns, now_ns, wall_ns ? now_ns / wall_ns - from_ns / wall_ns : 0, wants_locks };
    if (!ticks && !tick.wall_ticks)
        return POLL_NORMAL;
    uint64_t covered_ns = MAX(ticks * interval_ns, tick.wall_ticks * wall_ns);
    size_t limit = MIN(MAX(covered_ns * THREADS_PER_SECOND / SECOND, MIN_THREADS), MAX_THREADS);
    source->doubts += from_ns / interval_ns - source->sampled_ns / interval_ns;
    source->sampled_ns = from_ns;
    if (read_threads(source, jvm, &tick, limit)) {
        source->sampled_ns = now_ns;
        add_threads(source, &tick);
    }
    return POLL_NORMAL;
}

const struct source_ops unmounted_source = {
    .open = open_unmounted,
    .free = free_unmounted,
    .poll = poll_unmounted,
    .flush = flush,
};
