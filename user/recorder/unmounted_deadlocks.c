#include "recorder/unmounted_deadlocks.h"

#include "base/clock.h"
#include "hotspot/thread_list.h"
#include "recorder/span_source.h"
#include "recorder/thread_names.h"

#define MAX_CYCLES 32
#define MAX_PATH 64
#define READ_AGAIN_NS (200 * MILLISECOND)

enum verdict { SUSPECTED = 1, CONFIRMED };

struct member {
    uint64_t java_id;
    uint32_t inner_tid;           // of the thread or its carrier; 0 if it is unmounted
    struct sampled_lock lock;     // its type is valid only until the commit
    struct event_context context; // so are its labels
    size_t offset;                // of its snapshot, if it is unmounted
    // Once the cycle is confirmed.
    uint32_t tid;
    struct event wait; // referenced; it begins where the last part ended
};

struct cycle {
    ARRAY(struct member) members; // each waits for the next; none if a reading has found no cycle
    uint64_t first_id, read_ns;
    bool is_confirmed;
};

struct unmounted_deadlocks {
    struct process_state *process;
    const struct unmounted_states *states;
    struct holder_search *search;
    ARRAY(struct cycle) cycles;
    struct map verdicts; // the members of those -> enum verdict
    uint64_t committed_ns;

    // Of the last transaction.
    ARRAY(struct cycle) readings;
    struct buffer snapshots;
};

struct unmounted_deadlocks *unmounted_deadlocks__new(struct process_state *process,
                                                     const struct unmounted_states *states,
                                                     struct holder_search *search)
{
    struct unmounted_deadlocks *deadlocks = mem_new(struct unmounted_deadlocks);
    *deadlocks = (struct unmounted_deadlocks){ .process = process, .states = states, .search = search };
    return deadlocks;
}

static void free_cycle(struct unmounted_deadlocks *deadlocks, struct cycle *cycle)
{
    array__each (member, &cycle->members) {
        map__remove(&deadlocks->verdicts, member->java_id);
        if (member->tid)
            map__remove(&deadlocks->process->deadlock_holders, member->tid);
        lock_event__unref(&member->wait);
    }
    array__free(&cycle->members);
}

static void forget_readings(struct unmounted_deadlocks *deadlocks)
{
    array__each (reading, &deadlocks->readings)
        array__free(&reading->members);
    deadlocks->readings.count = deadlocks->snapshots.size = 0;
}

void unmounted_deadlocks__free(struct unmounted_deadlocks *deadlocks)
{
    forget_readings(deadlocks);
    array__each (cycle, &deadlocks->cycles)
        free_cycle(deadlocks, cycle);
    array__free(&deadlocks->cycles);
    array__free(&deadlocks->readings);
    map__free(&deadlocks->verdicts);
    map__free(&deadlocks->process->deadlock_holders);
    buffer__free(&deadlocks->snapshots);
    free(deadlocks);
}

// The thread that keeps `thread` waiting indefinitely, or 0. One that has just got its lock still seems to wait for it.
static uint64_t next_thread(struct unmounted_deadlocks *deadlocks, struct jvm *jvm, uint64_t thread,
                            struct awaited_lock *lock)
{
    *lock = awaited_lock_of(jvm, deadlocks->states, thread);
    uint64_t holder = lock->is_indefinite ? holder_search__holder(deadlocks->search, jvm, lock) : 0;
    return holder == thread ? 0 : holder;
}

// Reads the cycle through `first` afresh. With `head`, it also takes snapshots of the unmounted members.
static struct cycle read_cycle(struct unmounted_deadlocks *deadlocks, struct jvm *jvm, uint64_t first,
                               const struct snapshot *head)
{
    struct java_heap *heap = jvm->heap;
    struct cycle cycle = { .first_id = java_heap__number(heap, first, "tid") };
    java_heap__refresh(heap);
    holder_search__begin(deadlocks->search, deadlocks->search->picked);
    for (uint64_t thread = first, holder; thread && cycle.members.count < MAX_PATH; thread = holder) {
        struct awaited_lock lock;
        struct listed_thread platform = { 0 };
        struct member member = { .java_id = java_heap__number(heap, thread, "tid"),
                                 .offset = deadlocks->snapshots.size };
        holder = next_thread(deadlocks, jvm, thread, &lock);
        sampled_lock__read(&member.lock, jvm, &lock, holder);
        if (!lock.is_unmounted &&
            (!thread_list__of_object(heap, platform_thread_of(heap, thread), &platform) || !platform.inner_tid))
            break;
        member.inner_tid = platform.inner_tid;
        if (lock.is_unmounted && head) {
            enum unmounted_state state =
                virtual_thread_read_unmounted(jvm, deadlocks->states, thread, head, &deadlocks->snapshots);
            if (state != UNMOUNTED_PARKED && state != UNMOUNTED_BLOCKED)
                break;
            member.context = span_source__of_thread(deadlocks->process->spans, heap, thread);
        }
        array__push(&cycle.members, member);
        if (holder == first)
            return cycle;
    }
    array__free(&cycle.members);
    return (struct cycle){ .first_id = cycle.first_id };
}

// A GC may have moved a blocker, but not a monitor.
static bool is_same_cycle(const struct cycle *a, const struct cycle *b)
{
    bool is_same = a->members.count == b->members.count;
    for (size_t i = 0; is_same && i < a->members.count; i++) {
        const struct member *one = &a->members.items[i], *other = &b->members.items[i];
        is_same = one->java_id == other->java_id && one->inner_tid == other->inner_tid &&
                  one->lock.kind == other->lock.kind &&
                  (one->lock.kind != LOCK_MONITOR || one->lock.address == other->lock.address);
    }
    return is_same;
}

// Follows the holders from `first`. If the path runs into itself, returns an unmounted thread of that cycle.
static uint64_t find_cycle(struct unmounted_deadlocks *deadlocks, struct jvm *jvm, uint64_t first,
                           struct map *reached_from)
{
    struct awaited_lock lock;
    uint64_t thread = first;
    if (map__number(reached_from, first))
        return 0;
    for (int i = 0; thread && i < MAX_PATH && !map__number(reached_from, thread); i++) {
        if (map__number(&deadlocks->verdicts, java_heap__number(jvm->heap, thread, "tid")))
            return 0;
        map__put_number(reached_from, thread, first);
        thread = next_thread(deadlocks, jvm, thread, &lock);
    }
    if (!thread || map__number(reached_from, thread) != first)
        return 0;
    for (int i = 0; thread && i < MAX_PATH; i++) {
        uint64_t holder = next_thread(deadlocks, jvm, thread, &lock);
        if (lock.is_unmounted)
            return thread;
        thread = holder;
    }
    return 0;
}

void unmounted_deadlocks__read(struct unmounted_deadlocks *deadlocks, struct jvm *jvm, const picked_objects *holders,
                               const struct snapshot *head)
{
    forget_readings(deadlocks);
    array__each (cycle, &deadlocks->cycles) {
        if (head->record.time_ns < cycle->read_ns + READ_AGAIN_NS)
            continue;
        uint64_t first = holder_search__thread(deadlocks->search, jvm, cycle->first_id);
        struct cycle reading = read_cycle(deadlocks, jvm, first, cycle->is_confirmed ? NULL : head);
        reading.first_id = cycle->first_id;
        array__push(&deadlocks->readings, reading);
    }
    struct map reached_from = { 0 };
    for (size_t i = 0; i < holders->count && deadlocks->cycles.count < MAX_CYCLES; i++) {
        uint64_t first = find_cycle(deadlocks, jvm, holders->items[i].object, &reached_from);
        if (first) {
            struct cycle reading = read_cycle(deadlocks, jvm, first, NULL);
            array__push(&deadlocks->readings, reading);
        }
    }
    map__free(&reached_from);
}

static void confirm_member(struct unmounted_deadlocks *deadlocks, struct member *member, const struct member *read,
                           uint64_t now_ns)
{
    struct process_state *process = deadlocks->process;
    member->wait = sampled_lock__event(&read->lock, process, true);
    member->wait.time_ns = now_ns;
    member->wait.lock.unfinished = member->wait.lock.deadlocked = true;
    if (member->inner_tid) {
        member->tid = target__outer_tid(process->target, (pid_t)member->inner_tid);
        if (member->tid && member->wait.lock.holder)
            map__put(&process->deadlock_holders, member->tid, member->wait.lock.holder);
    } else {
        struct walk walk = { .snapshot = (const struct snapshot *)(deadlocks->snapshots.bytes + read->offset),
                             .last_chance = true };
        char name[THREAD_NAME_CAPACITY];
        unwinder__walk(process->unwinder, &walk, 1);
        sampled_thread__name(&walk.snapshot->mounted, name);
        member->wait.stack = walk.stack;
        member->wait.context = read->context;
        member->wait.thread = process_sink__virtual_thread(
            process->emitter, NULL, dictionary__text(process->session->dict, name), member->java_id);
    }
    lock_event__ref(&member->wait);
    map__put_number(&deadlocks->verdicts, member->java_id, CONFIRMED);
}

static void emit_cycle(struct unmounted_deadlocks *deadlocks, struct cycle *cycle)
{
    array__each (member, &cycle->members) {
        struct event *wait = &member->wait;
        if (!wait->thread || wait->time_ns >= deadlocks->committed_ns)
            continue;
        wait->weight = wait->duration_ns = deadlocks->committed_ns - wait->time_ns;
        process_sink__emit(deadlocks->process->emitter, wait);
        wait->time_ns = deadlocks->committed_ns;
    }
}

static void take_reading(struct unmounted_deadlocks *deadlocks, struct cycle *reading, uint64_t now_ns)
{
    reading->read_ns = now_ns;
    array__each (cycle, &deadlocks->cycles) {
        if (cycle->first_id != reading->first_id)
            continue;
        if (!is_same_cycle(cycle, reading)) {
            emit_cycle(deadlocks, cycle);
            free_cycle(deadlocks, cycle);
            *cycle = deadlocks->cycles.items[--deadlocks->cycles.count];
            return;
        }
        for (size_t i = 0; !cycle->is_confirmed && i < cycle->members.count; i++)
            confirm_member(deadlocks, &cycle->members.items[i], &reading->members.items[i], now_ns);
        cycle->is_confirmed = true;
        cycle->read_ns = now_ns;
        return;
    }
    bool is_new = reading->members.count;
    array__each (member, &reading->members)
        is_new &= !map__number(&deadlocks->verdicts, member->java_id);
    if (!is_new)
        return;
    array__each (member, &reading->members)
        map__put_number(&deadlocks->verdicts, member->java_id, SUSPECTED);
    array__push(&deadlocks->cycles, *reading);
    *reading = (struct cycle){ 0 };
}

void unmounted_deadlocks__commit(struct unmounted_deadlocks *deadlocks, uint64_t now_ns)
{
    array__each (reading, &deadlocks->readings)
        take_reading(deadlocks, reading, now_ns);
    forget_readings(deadlocks);
    deadlocks->committed_ns = now_ns;
}

bool unmounted_deadlocks__has(const struct unmounted_deadlocks *deadlocks, uint64_t java_id)
{
    return map__number(&deadlocks->verdicts, java_id) == CONFIRMED;
}

void unmounted_deadlocks__flush(struct unmounted_deadlocks *deadlocks)
{
    array__each (cycle, &deadlocks->cycles)
        emit_cycle(deadlocks, cycle);
}
