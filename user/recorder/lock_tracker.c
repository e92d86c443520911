#include "recorder/lock_tracker.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "model/frames.h"
#include "recorder/lock_holds.h"
#include "recorder/lock_reader.h"

// A wait that goes on is written in parts of at least these lengths, and longer ones if there are many such waits.
#define LOCK_PART_NS SECOND
#define PARK_PART_NS (3 * SECOND)
#define PARTS_PER_SECOND 100

// BPF learns that a thread got its lock only when the thread next sleeps. Until then it reports the wait each time that
// it has grown by 2%. So a wait of which there is no news for twice that, and this much more, is taken to have ended.
#define QUIET_NS (50 * MILLISECOND)
#define QUIET_FRACTION 25
#define FORGET_AFTER_NS (60 * SECOND) // in case BPF's last word on a wait was lost

#define HOLDS_MARGIN_NS (3 * SECOND) // longer than a wait can go on before a task scan reports it
#define MAX_HOLDS_AGE_NS (60 * SECOND)

struct tracked_wait {
    struct lock_wait lock;
    uint32_t tid;
    uint64_t tls, sp;    // the thread's registers, for LOCK_UNKNOWN
    uint64_t read_ns;    // when weft read what such a thread waits for, or 0
    uint64_t until_ns;   // it is known to have lasted until then
    uint64_t written_ns; // the recording has it up to then
    bool is_blocked;     // the task scan has found the thread asleep, and it has not resumed since
    bool is_closed;      // it was written as finished, before BPF could say so
    bool is_deadlocked;
    bool lacks_stack; // the thread resumed before weft had read its stack
    uint64_t seen_ns; // when a flush last read the lock's owner
    // These four are referenced, and NULL until they are known.
    const struct thread *thread, *seen_holder;
    const struct stack *stack;
    const struct type *type;
    struct event_context context; // its labels are referenced
    uint64_t span_until_ns;       // if not 0, the context is to be dropped from then on

    // During a flush.
    bool goes_on;
    const struct thread *holder;
    const struct tracked_wait *reached_from; // see mark_cycle
};

struct lock_tracker {
    struct process_state *process;
    struct lock_reader *reader;
    struct lock_holds *holds;
    struct map waits;      // by key_of
    ARRAY(uint64_t) ended; // the keys of those that are over, and are written once they have their stacks
    bool has_unclassified; // some wait is of LOCK_UNKNOWN
    uint64_t start_ns;     // no wait counts from before then
    uint64_t flushed_ns;
};

struct lock_tracker *lock_tracker__new(struct process_state *process)
{
    struct lock_tracker *tracker = mem_new(struct lock_tracker);
    tracker->process = process;
    tracker->reader = lock_reader__new(process);
    tracker->holds = lock_holds__new(process->emitter);
    tracker->start_ns = process->config.start_ns;
    lock_reader__poll(tracker->reader, false, 0);
    return tracker;
}

static void free_wait(struct tracked_wait *wait)
{
    dictionary_unref(wait->thread);
    dictionary_unref(wait->seen_holder);
    dictionary_unref(wait->stack);
    dictionary_unref(wait->context.labels);
    dictionary_unref(wait->type);
    free(wait);
}

static void forget_all(struct lock_tracker *tracker)
{
    map__each (slot, &tracker->waits)
        free_wait(slot->value);
    map__free(&tracker->waits);
    array__free(&tracker->ended);
}

void lock_tracker__free(struct lock_tracker *tracker)
{
    if (!tracker)
        return;
    forget_all(tracker);
    lock_holds__free(tracker->holds);
    lock_reader__free(tracker->reader);
    free(tracker);
}

const struct lock_config *lock_tracker__config(const struct lock_tracker *tracker)
{
    return lock_reader__config(tracker->reader);
}

static uint64_t key_of(uint32_t tid, uint64_t since_ns)
{
    return since_ns ^ (uint64_t)tid << 42;
}

static uint64_t since_of(const struct wait *wait)
{
    return wait->lock.since_ns ? wait->lock.since_ns : wait->info.since_ns;
}

static void find_class(struct lock_tracker *tracker, struct tracked_wait *wait)
{
    if (!wait->type)
        dictionary_ref(wait->type = lock_reader__class(tracker->reader, wait->lock.klass));
}

// What weft has read of a lock stands, unless BPF knows it too.
static void update_lock(struct lock_tracker *tracker, struct tracked_wait *wait, const struct lock_wait *lock)
{
    if (lock->kind <= LOCK_NONE || (lock->kind == LOCK_PARK && wait->lock.kind == LOCK_SYNCHRONIZER))
        return;
    struct lock_wait known = wait->lock;
    wait->lock = *lock;
    wait->lock.is_over = known.is_over;
    wait->lock.klass = lock->klass ? lock->klass : known.klass;
    if (known.kind == lock->kind)
        wait->lock.first_address = known.first_address;
    find_class(tracker, wait);
}

static void note_resumed(struct lock_tracker *tracker, struct tracked_wait *wait, uint64_t time_ns, bool is_over)
{
    wait->is_blocked = false;
    wait->until_ns = MAX(wait->until_ns, time_ns);
    if (is_over && !wait->lock.is_over)
        array__push(&tracker->ended, key_of(wait->tid, wait->lock.since_ns));
    wait->lock.is_over |= is_over;
}

static void take_wait(struct lock_tracker *tracker, const struct wait *record)
{
    const struct lock_wait *lock = &record->lock;
    const struct snapshot *snapshot = record__snapshot(&record->record);
    bool is_ongoing = record->record.type == RECORD_WAIT_ONGOING;
    uint64_t since_ns = since_of(record), key = key_of(record->record.tid, since_ns);
    struct tracked_wait *wait = map__get(&tracker->waits, key);
    if (!wait) {
        bool is_new = is_ongoing ? lock->kind != LOCK_NONE && snapshot
                                 : lock->kind > LOCK_NONE && !(record->info.flags & WAIT_REPORTED);
        if (!is_new)
            return;
        wait = mem_new(struct tracked_wait);
        *wait = (struct tracked_wait){ .lock = *lock, .tid = record->record.tid };
        wait->lock.since_ns = since_ns;
        wait->lock.is_over = false;
        wait->written_ns = MAX(since_ns, tracker->start_ns);
        map__put(&tracker->waits, key, wait);
    }
    if (!is_ongoing && record->record.time_ns < wait->read_ns) { // what weft read was a later wait
        wait->lock = (struct lock_wait){ .since_ns = since_ns, .is_over = wait->lock.is_over };
        dictionary_unref(wait->type);
        wait->type = NULL;
        wait->read_ns = 0;
    }
    update_lock(tracker, wait, lock);
    if (!is_ongoing) {
        note_resumed(tracker, wait, record->record.time_ns,
                     lock->is_over || lock->kind <= LOCK_PARK || record->info.flags & WAIT_MISSED);
    } else if (snapshot) {
        wait->is_blocked = true;
        wait->tls = snapshot->tls;
        wait->sp = snapshot->registers[REGISTER_SP];
        tracker->has_unclassified |= wait->lock.kind == LOCK_UNKNOWN;
    }
}

static void take_progress(struct lock_tracker *tracker, const struct lock_record *record)
{
    const struct lock_wait *lock = &record->progress.wait;
    struct tracked_wait *wait = map__get(&tracker->waits, key_of(record->record.tid, lock->since_ns));
    if (!wait)
        return;
    update_lock(tracker, wait, lock);
    note_resumed(tracker, wait, record->progress.until_ns, lock->is_over);
}

static void take_hold(struct lock_tracker *tracker, const struct lock_record *record)
{
    const struct lock_hold *hold = &record->hold;
    const struct thread *holder = lock_reader__holder(tracker->reader, record);
    if (holder)
        lock_holds__add(
            tracker->holds, hold->address,
            (struct hold){ hold->since_ns, record->record.time_ns, hold->weight_ns, holder, hold->is_exact });
}

void lock_tracker__take(struct lock_tracker *tracker, const struct record *record)
{
    if (!lock_tracker__config(tracker)->threshold_ns)
        return;
    if (record->type == RECORD_WAIT_ENDED || record->type == RECORD_WAIT_ONGOING)
        take_wait(tracker, (const struct wait *)record);
    else if (record->type == RECORD_LOCK_PROGRESS)
        take_progress(tracker, (const struct lock_record *)record);
    else if (record->type == RECORD_LOCK_HOLD)
        take_hold(tracker, (const struct lock_record *)record);
}

// A lock event's stack starts where the program asked for the lock, as in the JDK's recorder: at the innermost Java
// frame, or for a mutex at the innermost frame outside the kernel.
static const struct stack *trim_stack(struct dictionary *dict, const struct stack *stack, enum lock_kind kind)
{
    size_t user = 0;
    while (user + 1 < stack->depth && stack->frames[user]->kind == FRAME_KERNEL)
        user++;
    size_t java = user;
    while (java < stack->depth && !frame__is_java(stack->frames[java]) && !frame__is_marker(stack->frames[java]))
        java++;
    size_t first = kind == LOCK_MUTEX || java == stack->depth ? user : java;
    return dictionary__stack(dict, stack->frames + first, stack->depth - first);
}

void lock_tracker__take_stack(struct lock_tracker *tracker, const struct wait *record, const struct thread *thread,
                              const struct stack *stack, const struct event_context *context)
{
    struct tracked_wait *wait = map__get(&tracker->waits, key_of(record->record.tid, since_of(record)));
    if (!wait || (wait->stack && !wait->lacks_stack) || (!stack && record->info.flags & WAIT_REPORTED))
        return;
    wait->lacks_stack = record->info.flags & WAIT_READS_DEFERRED;
    dictionary_unref(wait->stack);
    dictionary_unref(wait->thread);
    const struct frame *marker[2] = { dictionary__marker(tracker->process->session->dict, MARKER_TRUNCATED) };
    dictionary_ref(wait->stack = stack ? stack : process_sink__stack(tracker->process->emitter, marker, 1));
    dictionary_ref(wait->thread = thread);
    wait->context = *context;
    dictionary_ref(context->labels);
}

void lock_tracker__end_span(struct lock_tracker *tracker, uint32_t tid, uint64_t seen_ns)
{
    map__each (slot, &tracker->waits) {
        struct tracked_wait *wait = slot->value;
        if (wait->tid == tid && wait->is_blocked && wait->context.span_id)
            wait->span_until_ns = seen_ns;
    }
}

// Other locks look like a mutex to BPF, such as malloc's and those of other languages. The functions that wait for a
// timed or robust mutex have no name in a stripped C library, but only a mutex has an owner.
static bool is_in_mutex(const struct stack *stack, bool has_holder)
{
    enum { LIBRARY_FRAMES = 4 };
    for (size_t i = 0; i < MIN(stack->depth, LIBRARY_FRAMES); i++) {
        const struct method *method = stack->frames[i]->method;
        const char *library = method->type->name->text;
        if (strstr(method->name->text, "pthread_mutex_") ||
            (has_holder && !i && (text_starts_with(library, "libc.so") || text_starts_with(library, "libpthread"))))
            return true;
    }
    return false;
}

// The holder cannot be read during a GC, or once the process has exited. It is still the one that was last read, if BPF
// has not seen the lock change hands since.
static void extend_seen_hold(struct lock_tracker *tracker, const struct tracked_wait *wait)
{
    const struct process_state *process = tracker->process;
    if (!wait->seen_holder || wait->until_ns <= wait->seen_ns)
        return;
    struct open_hold open = { .since_ns = UINT64_MAX };
    capture__open_hold(process->session->capture, target__view(process->target)->pid, wait->lock.address, &open);
    if (open.since_ns < wait->seen_ns && open.owner)
        lock_holds__add(
            tracker->holds, wait->lock.address,
            (struct hold){ wait->seen_ns, wait->until_ns, wait->until_ns - wait->seen_ns, wait->seen_holder, true });
}

// Emits what is not yet written of the wait.
static void emit_part(struct lock_tracker *tracker, struct tracked_wait *wait, bool is_unfinished)
{
    static const enum event_kind kinds[] = { [LOCK_PARK] = EVENT_PARK,
                                             [LOCK_MONITOR] = EVENT_MONITOR,
                                             [LOCK_SYNCHRONIZER] = EVENT_PARK,
                                             [LOCK_MUTEX] = EVENT_MUTEX };
    const struct lock_wait *lock = &wait->lock;
    uint64_t from_ns = wait->written_ns, to_ns = wait->until_ns;
    if (lock->kind <= LOCK_NONE || !wait->stack || to_ns <= from_ns ||
        to_ns - lock->since_ns < lock_tracker__config(tracker)->threshold_ns)
        return;
    // The last moments of a wait that was closed would count as another wait.
    if (wait->is_closed && !is_unfinished && to_ns - from_ns < (to_ns - lock->since_ns) / QUIET_FRACTION)
        return;
    wait->written_ns = to_ns;
    wait->is_closed = !is_unfinished;

    extend_seen_hold(tracker, wait);
    const struct thread *last = lock->kind == LOCK_PARK ? NULL : lock_holds__emit(tracker->holds, lock, from_ns, to_ns);
    const struct thread *holder = is_unfinished && wait->holder ? wait->holder : last;
    const struct stack *stack = trim_stack(tracker->process->session->dict, wait->stack, lock->kind);
    if (lock->kind == LOCK_MUTEX && !is_in_mutex(stack, holder))
        return;
    if (lock->kind != LOCK_MUTEX && !wait->type && target__alive(tracker->process->target))
        process_sink__count_loss(tracker->process->emitter, LOSS_JAVA_OBJECT, 1);
    process_sink__emit(tracker->process->emitter,
                       &(struct event){ .kind = kinds[lock->kind],
                                        .time_ns = from_ns,
                                        .duration_ns = to_ns - from_ns,
                                        .weight = to_ns - from_ns,
                                        .thread = wait->thread,
                                        .stack = stack,
                                        .type = wait->type,
                                        .context = wait->context,
                                        .lock = { .holder = holder,
                                                  .id = lock->first_address,
                                                  .timeout_ns = lock->timeout_ns & INT64_MAX,
                                                  .has_holds = true,
                                                  .unfinished = is_unfinished,
                                                  .deadlocked = is_unfinished && wait->is_deadlocked } });
}

static void emit_ended(struct lock_tracker *tracker)
{
    size_t kept = 0;
    array__each (key, &tracker->ended) {
        struct tracked_wait *wait = map__get(&tracker->waits, *key);
        if (wait && !wait->stack) {
            tracker->ended.items[kept++] = *key;
        } else if (wait) {
            emit_part(tracker, wait, false);
            free_wait(map__remove(&tracker->waits, *key));
        }
    }
    tracker->ended.count = kept;
}

static bool is_lock_wait(const struct map_slot *slot, void *context)
{
    struct lock_tracker *tracker = context;
    struct tracked_wait *wait = slot->value;
    if (wait->lock.kind == LOCK_UNKNOWN && wait->is_blocked) {
        lock_reader__classify(tracker->reader, wait->tid, &wait->lock, wait->tls, wait->sp);
        wait->read_ns = clock_now_ns();
        find_class(tracker, wait);
        tracker->has_unclassified |= wait->lock.kind == LOCK_UNKNOWN;
    }
    if (wait->lock.kind != LOCK_NONE)
        return true;
    free_wait(wait);
    return false;
}

bool lock_tracker__poll(struct lock_tracker *tracker, bool is_prepared, uint64_t now_ns)
{
    struct session *session = tracker->process->session;
    bool was_on = lock_tracker__config(tracker)->threshold_ns;
    if (was_on && !tracker->process->config.agent.locks)
        lock_tracker__reset(tracker, now_ns);
    bool is_starting = lock_reader__poll(tracker->reader, is_prepared, now_ns);
    // A pod's annotation has asked for locks, and the task scan may have reported its blocked threads before.
    if (!was_on && tracker->process->config.agent.locks && tracker->flushed_ns) {
        tracker->start_ns = now_ns;
        session->must_report_again = true;
    }
    session->wants_locks |= tracker->process->config.agent.locks;

    emit_ended(tracker);
    if (tracker->has_unclassified && !target__view(tracker->process->target)->ended_ns) {
        tracker->has_unclassified = false;
        map__filter(&tracker->waits, is_lock_wait, tracker);
    }
    return !tracker->process->ended_ns && (is_starting || tracker->has_unclassified);
}

// BPF reports a hold when it ends, which may be never. This adds the part so far, unless the lock has changed hands
// since `now_ns`: the owner that weft has read is then a later one.
static void add_open_hold(struct lock_tracker *tracker, const struct tracked_wait *wait, uint64_t now_ns)
{
    const struct process_state *process = tracker->process;
    struct open_hold open = { .since_ns = wait->written_ns };
    capture__open_hold(process->session->capture, target__view(process->target)->pid, wait->lock.address, &open);
    uint64_t start_ns = MAX(open.since_ns, tracker->start_ns);
    if (start_ns < now_ns)
        lock_holds__add(tracker->holds, wait->lock.address,
                        (struct hold){ start_ns, now_ns, now_ns - start_ns, wait->holder, true });
}

// Finds out whether the wait goes on, and who has its lock.
static void examine(struct lock_tracker *tracker, struct tracked_wait *wait, uint64_t now_ns)
{
    uint64_t owner = 0;
    bool can_read = wait->lock.kind >= LOCK_MONITOR && !target__view(tracker->process->target)->ended_ns;
    enum wait_status status =
        can_read ? lock_reader__check(tracker->reader, wait->tid, &wait->lock, &owner) : STATUS_UNREAD;
    wait->goes_on = wait->is_blocked || status == STATUS_SAME_WAIT;
    if (!wait->goes_on)
        return;
    wait->until_ns = now_ns;
    if (status < STATUS_SAME_LOCK)
        return;
    find_class(tracker, wait);
    wait->holder = lock_reader__owner(tracker->reader, wait->lock.kind, owner);
    dictionary_ref(wait->holder);
    dictionary_unref(wait->seen_holder);
    wait->seen_holder = wait->holder;
    wait->seen_ns = now_ns;
    if (wait->holder)
        add_open_hold(tracker, wait, now_ns);
}

static struct tracked_wait *wait_of_holder(const struct map *by_thread, const struct tracked_wait *wait)
{
    struct tracked_wait *next = wait->holder ? map__get(by_thread, thread__key(wait->holder)) : NULL;
    // A thread that has just got a lock still seems to wait for it. Only a mutex can keep its own owner waiting.
    bool is_same_lock = next && next->lock.address == wait->lock.address;
    return is_same_lock && (next != wait || wait->lock.kind != LOCK_MUTEX) ? NULL : next;
}

// Follows the holders from `first`. Each thread waits for at most one other, so the path ends, joins an earlier path or
// runs into itself.
static void mark_cycle(const struct map *by_thread, struct tracked_wait *first)
{
    struct tracked_wait *wait = first;
    for (; wait && !wait->reached_from; wait = wait_of_holder(by_thread, wait))
        wait->reached_from = first;
    if (!wait || wait->reached_from != first)
        return;
    for (struct tracked_wait *next; wait && !wait->is_deadlocked; wait = next) {
        next = wait_of_holder(by_thread, wait);
        wait->is_deadlocked = true;
        if (next && wait->holder->info.is_virtual)
            wait->holder = next->thread; // with its carrier, as that thread's own wait names it
    }
}

// The threads are read one after the other, and could form a cycle only by changing in between. So only waits count
// that BPF has not seen end, and that began well before the first read.
static void find_deadlocks(struct lock_tracker *tracker, uint64_t now_ns)
{
    struct map by_thread = { 0 };
    map__each (slot, &tracker->waits) {
        struct tracked_wait *wait = slot->value;
        if (!wait->holder || wait->lock.since_ns + QUIET_NS >= now_ns)
            continue;
        map__put(&by_thread, wait->tid, wait);
        if (wait->thread && wait->thread->info.is_virtual) // as a holder, a pinned thread is known only by its id
            map__put(&by_thread, virtual_thread_key(wait->thread->info.java_id), wait);
    }
    map__each (slot, &by_thread)
        mark_cycle(&by_thread, slot->value);
    map__free(&by_thread);

    map__each (slot, &tracker->waits) {
        struct tracked_wait *wait = slot->value;
        const struct thread *holder = map__get(&tracker->process->deadlock_holders, wait->tid);
        if (holder && wait->goes_on) {
            wait->holder = holder;
            wait->is_deadlocked = true;
        }
    }
}

struct flush {
    struct lock_tracker *tracker;
    uint64_t now_ns, min_part_ns;
    bool is_forced;     // every wait is written
    bool is_last;       // and no more will be heard of any
    uint64_t needed_ns; // no wait needs an older hold
};

static bool is_due(const struct flush *flush, const struct tracked_wait *wait)
{
    uint64_t part_ns = MAX(wait->lock.kind == LOCK_PARK ? PARK_PART_NS : LOCK_PART_NS, flush->min_part_ns);
    // Flushes are a second apart, give or take a step.
    return flush->is_forced || wait->is_deadlocked || flush->now_ns + QUIET_NS >= wait->written_ns + part_ns;
}

static void drop_ended_span(struct lock_tracker *tracker, struct tracked_wait *wait)
{
    uint64_t until_ns = wait->until_ns;
    wait->until_ns = MIN(wait->span_until_ns, until_ns);
    emit_part(tracker, wait, true);
    wait->until_ns = until_ns;
    dictionary_unref(wait->context.labels);
    wait->context = (struct event_context){ 0 };
    wait->span_until_ns = 0;
}

static bool flush_wait(const struct map_slot *slot, void *context)
{
    struct flush *flush = context;
    struct tracked_wait *wait = slot->value;
    uint64_t quiet_ns = flush->now_ns - MIN(wait->until_ns, flush->now_ns);
    if (wait->goes_on && wait->span_until_ns)
        drop_ended_span(flush->tracker, wait);
    if (wait->goes_on && is_due(flush, wait) && wait->thread) {
        // The thread may have got its Java name since the wait began.
        if (!wait->thread->info.is_virtual) {
            dictionary_unref(wait->thread);
            dictionary_ref(wait->thread = process_sink__thread(flush->tracker->process->emitter, wait->tid, NULL));
        }
        emit_part(flush->tracker, wait, true);
    } else if (!wait->goes_on &&
               (flush->is_last || quiet_ns > QUIET_NS + (wait->until_ns - wait->lock.since_ns) / QUIET_FRACTION)) {
        emit_part(flush->tracker, wait, false);
    }
    if (wait->lock.kind >= LOCK_MONITOR && wait->written_ns < wait->until_ns)
        flush->needed_ns = MIN(flush->needed_ns, wait->written_ns);
    if (quiet_ns < FORGET_AFTER_NS)
        return true;
    free_wait(wait);
    return false;
}

static void flush_waits(struct flush flush)
{
    struct lock_tracker *tracker = flush.tracker;
    uint64_t now_ns = tracker->flushed_ns = flush.now_ns;
    map__each (slot, &tracker->waits) {
        struct tracked_wait *wait = slot->value;
        wait->goes_on = wait->is_deadlocked = false;
        wait->holder = NULL;
        wait->reached_from = NULL;
        if (!wait->lock.is_over)
            examine(tracker, wait, now_ns);
    }
    find_deadlocks(tracker, now_ns);

    flush.min_part_ns = tracker->waits.count * SECOND / PARTS_PER_SECOND;
    flush.needed_ns = now_ns - MIN(lock_tracker__config(tracker)->threshold_ns + HOLDS_MARGIN_NS, now_ns);
    map__filter(&tracker->waits, flush_wait, &flush);
    lock_holds__trim(tracker->holds, MAX(flush.needed_ns, now_ns - MIN(MAX_HOLDS_AGE_NS, now_ns)));
}

void lock_tracker__flush(struct lock_tracker *tracker, uint64_t now_ns, bool end_of_chunk)
{
    flush_waits((struct flush){ tracker, now_ns, .is_forced = end_of_chunk });
}

void lock_tracker__reset(struct lock_tracker *tracker, uint64_t now_ns)
{
    flush_waits((struct flush){ tracker, now_ns, .is_forced = true, .is_last = true });
    forget_all(tracker);
    tracker->start_ns = now_ns;
}
