#include "agent_client/java_threads.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/mem.h"

#define MAX_THREADS 131072
#define MAX_TID (1 << 22)        // the kernel's PID_MAX_LIMIT
#define MAX_NAME_BYTES 256       // of each thread, as kept
#define LINGER (2 * SECOND)      // keep an ended thread for this long: its CPU samples and lock waits are still to come
#define MIN_ADDRESS (1ULL << 40) // above any Java thread id
#define MAX_STACK_BYTES (4 * GIB)

struct java_thread {
    uint32_t inner_tid;
    const struct thread *thread; // held
    uint64_t address;
    uint64_t stack_end, stack_size; // read when first needed
    uint64_t ended_ns;
};

struct java_threads {
    const struct decoder_context *decoding;
    struct map by_inner_tid; // owns them
    struct map by_tid, by_java_id, by_address;
    uint64_t now_ns;
};

struct java_threads *java_threads__new(const struct decoder_context *decoding)
{
    struct java_threads *threads = mem_new(struct java_threads);
    threads->decoding = decoding;
    return threads;
}

static void unlist(struct map *map, uint64_t key, const struct java_thread *thread)
{
    if (map__get(map, key) == thread)
        map__remove(map, key);
}

// Frees the thread, and removes it from every map but `by_inner_tid`.
static void discard(struct java_threads *threads, struct java_thread *thread)
{
    unlist(&threads->by_tid, thread->thread->info.tid, thread);
    unlist(&threads->by_java_id, thread->thread->info.java_id, thread);
    unlist(&threads->by_address, thread->address, thread);
    dictionary_unref(thread->thread);
    free(thread);
}

void java_threads__free(struct java_threads *threads)
{
    if (!threads)
        return;
    map__each (slot, &threads->by_inner_tid)
        discard(threads, slot->value);
    map__free(&threads->by_inner_tid);
    map__free(&threads->by_tid);
    map__free(&threads->by_java_id);
    map__free(&threads->by_address);
    free(threads);
}

// For a thread of another PID namespace that ended before weft could learn its id.
static const struct thread *without_tid(const struct decoder_context *decoding, const struct symbol *name,
                                        uint64_t java_id)
{
    struct dictionary *dict = process_sink__dictionary(decoding->emitter);
    struct thread_info info = { .process = process_sink__process(decoding->emitter),
                                .java_name = name,
                                .java_id = java_id };
    info.os_name = name ? name : dictionary__text(dict, "");
    return dictionary__thread(dict, &info);
}

static struct java_thread *add(struct java_threads *threads, uint32_t inner_tid, const struct symbol *name,
                               uint64_t java_id)
{
    const struct decoder_context *decoding = threads->decoding;
    struct java_thread *old = map__get(&threads->by_inner_tid, inner_tid);
    if (inner_tid == 0 || inner_tid > MAX_TID || (!old && threads->by_inner_tid.count >= MAX_THREADS))
        return NULL;
    pid_t tid =
        old && !old->ended_ns ? (pid_t)old->thread->info.tid : decoding->outer_tid(decoding->context, (pid_t)inner_tid);
    if (old)
        discard(threads, old);

    struct java_thread *thread = mem_new(struct java_thread);
    thread->inner_tid = inner_tid;
    thread->thread = !tid   ? without_tid(decoding, name, java_id)
                     : name ? process_sink__java_thread(decoding->emitter, tid, name, java_id)
                            : process_sink__thread(decoding->emitter, tid, NULL);
    dictionary_ref(thread->thread);
    map__put(&threads->by_inner_tid, inner_tid, thread);
    map__put(&threads->by_tid, tid, thread);
    return thread;
}

void java_threads__name(struct java_threads *threads, uint32_t inner_tid, const struct symbol *name, uint64_t java_id,
                        uint64_t address)
{
    struct dictionary *dict = process_sink__dictionary(threads->decoding->emitter);
    if (!name || name->length > MAX_NAME_BYTES)
        name = name ? dictionary__symbol(dict, name->text, MAX_NAME_BYTES) : dictionary__text(dict, "");
    struct java_thread *thread = add(threads, inner_tid, name, java_id);
    if (!thread)
        return;
    thread->address = address;
    map__put(&threads->by_java_id, java_id, thread);
    map__put(&threads->by_address, address, thread);
}

void java_threads__end(struct java_threads *threads, uint32_t inner_tid, uint64_t now_ns)
{
    struct java_thread *thread = map__get(&threads->by_inner_tid, inner_tid);
    if (thread)
        thread->ended_ns = now_ns;
}

static bool stays(const struct map_slot *slot, void *context)
{
    struct java_threads *threads = context;
    struct java_thread *thread = slot->value;
    if (!thread->ended_ns || thread->ended_ns + LINGER > threads->now_ns)
        return true;
    // End the thread in the sink too, unless its tid has been reused by now.
    const struct thread_info *info = &thread->thread->info;
    const struct thread *now = info->tid ? process_sink__thread(threads->decoding->emitter, info->tid, NULL) : NULL;
    if (now && (now->info.java_id == info->java_id || now->info.os_name->length == 0)) {
        process_sink__end_thread(threads->decoding->emitter, info->tid);
        threads->decoding->forget_tid(threads->decoding->context, (pid_t)info->tid);
    }
    discard(threads, thread);
    return false;
}

void java_threads__trim(struct java_threads *threads, uint64_t now_ns)
{
    threads->now_ns = now_ns;
    map__filter(&threads->by_inner_tid, stays, threads);
}

// The sink has the latest attributes, such as the kernel's name for the thread, unless it has seen the thread exit.
static const struct thread *latest(const struct java_threads *threads, const struct java_thread *thread)
{
    const struct thread_info *info = &thread->thread->info;
    const struct thread *now = info->tid ? process_sink__thread(threads->decoding->emitter, info->tid, NULL) : NULL;
    return now && now->info.java_id == info->java_id ? now : thread->thread;
}

const struct thread *java_threads__get(struct java_threads *threads, uint32_t inner_tid)
{
    const struct java_thread *thread = map__get(&threads->by_inner_tid, inner_tid);
    if (!thread)
        thread = add(threads, inner_tid, NULL, 0);
    return thread ? latest(threads, thread) : without_tid(threads->decoding, NULL, 0);
}

static bool has_on_stack(const struct decoder_context *decoding, struct java_thread *thread, uint64_t address)
{
    if (!thread->stack_end && thread->address && !thread->ended_ns &&
        (!memory__read(&decoding->memory, thread->address + decoding->stack_base_offset, &thread->stack_end,
                       sizeof(uint64_t)) ||
         !memory__read(&decoding->memory, thread->address + decoding->stack_size_offset, &thread->stack_size,
                       sizeof(uint64_t)) ||
         thread->stack_size > MAX_STACK_BYTES)) {
        thread->stack_end = 1;
        thread->stack_size = 0;
    }
    return address < thread->stack_end && thread->stack_end - address <= thread->stack_size;
}

// Up to JDK 22, a monitor that was locked before its first contention is owned by an address on the holder's stack.
// Stacks are reused, so a live thread is preferred to one that has ended.
static const struct java_thread *by_stack(struct java_threads *threads, uint64_t address)
{
    const struct java_thread *found = NULL;
    if (!threads->decoding->stack_base_offset || !threads->decoding->stack_size_offset)
        return NULL;
    map__each (slot, &threads->by_inner_tid)
        if (has_on_stack(threads->decoding, slot->value, address) && (!found || found->ended_ns))
            found = slot->value;
    return found;
}

const struct thread *java_threads__holder(struct java_threads *threads, uint64_t holder)
{
    if (holder == 0)
        return NULL;
    const struct java_thread *thread = map__get(&threads->by_address, holder);
    if (!thread)
        thread = holder < MIN_ADDRESS ? map__get(&threads->by_java_id, holder) : by_stack(threads, holder);
    return thread ? latest(threads, thread) : NULL;
}

uint32_t java_threads__inner_tid(const struct java_threads *threads, uint32_t tid)
{
    const struct java_thread *thread = map__get(&threads->by_tid, tid);
    return thread && !thread->ended_ns ? thread->inner_tid : 0;
}
