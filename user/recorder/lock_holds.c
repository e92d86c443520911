#include "recorder/lock_holds.h"

#include <string.h>
#include <sys/param.h>

#include "base/map.h"

#define MAX_HOLDS (1 << 17) // of one process; a lock that always has waiters adds a thousand a second

struct kept_hold {
    struct hold hold;    // its holder is referenced
    uint64_t emitted_as; // the lock id under which it was last emitted, or 0
    uint64_t emitted_from_ns;
};

typedef ARRAY(struct kept_hold) history;

struct lock_holds {
    struct process_sink *emitter;
    struct map by_address;
    size_t count;
    uint64_t trim_ns; // the argument of lock_holds__trim
};

struct lock_holds *lock_holds__new(struct process_sink *emitter)
{
    struct lock_holds *holds = mem_new(struct lock_holds);
    holds->emitter = emitter;
    return holds;
}

void lock_holds__free(struct lock_holds *holds)
{
    if (!holds)
        return;
    lock_holds__trim(holds, UINT64_MAX);
    map__free(&holds->by_address);
    free(holds);
}

// The moments at which a sample found a thread inside a lock lie within other holds, so they have a history of their
// own.
static uint64_t moments_of(uint64_t address)
{
    return address | 1;
}

void lock_holds__add(struct lock_holds *holds, uint64_t address, struct hold hold)
{
    if (!hold.weight_ns)
        address = moments_of(address);
    history *kept = map__get(&holds->by_address, address);
    uint64_t covered_ns = kept ? kept->items[kept->count - 1].hold.end_ns : 0;
    if (hold.end_ns <= MAX(hold.start_ns, covered_ns) || holds->count == MAX_HOLDS)
        return;
    if (hold.start_ns < covered_ns && hold.weight_ns) {
        hold.start_ns = covered_ns;
        hold.weight_ns = hold.end_ns - covered_ns;
    }
    if (!kept)
        map__put(&holds->by_address, address, kept = mem_new(history));
    dictionary_ref(hold.holder);
    array__push(kept, (struct kept_hold){ .hold = hold });
    holds->count++;
}

static size_t count_ended_by(const history *kept, uint64_t time_ns)
{
    size_t low = 0;
    for (size_t high = kept->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (kept->items[middle].hold.end_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Nothing shows that a thread released a lock for which nobody waited, so a hold is sure to be true only from the start
// of a wait. A wait that began earlier and ends later adds the part before.
static void emit_hold(struct lock_holds *holds, struct kept_hold *kept, uint64_t id, uint64_t from_ns)
{
    const struct hold *hold = &kept->hold;
    bool is_sampled = hold->weight_ns != hold->end_ns - hold->start_ns;
    uint64_t start_ns = is_sampled ? hold->start_ns : MAX(hold->start_ns, from_ns);
    uint64_t end_ns = kept->emitted_as == id ? kept->emitted_from_ns : hold->end_ns;
    if (start_ns >= end_ns)
        return;
    kept->emitted_as = id;
    kept->emitted_from_ns = start_ns;
    process_sink__emit(holds->emitter, &(struct event){ .kind = EVENT_LOCK_HOLD,
                                                        .time_ns = start_ns,
                                                        .duration_ns = end_ns - start_ns,
                                                        .weight = is_sampled ? hold->weight_ns : end_ns - start_ns,
                                                        .thread = hold->holder,
                                                        .lock = { .id = id, .is_exact = hold->is_exact } });
}

// Returns the last hold that overlaps the time, or NULL.
static const struct hold *emit_history(struct lock_holds *holds, uint64_t address, uint64_t id, uint64_t from_ns,
                                       uint64_t to_ns)
{
    history *kept = map__get(&holds->by_address, address);
    const struct hold *last = NULL;
    for (size_t i = kept ? count_ended_by(kept, from_ns) : 0; kept && i < kept->count; i++) {
        const struct hold *hold = &kept->items[i].hold;
        if (hold->start_ns >= to_ns)
            break;
        last = hold;
        emit_hold(holds, &kept->items[i], id, from_ns);
    }
    return last;
}

const struct thread *lock_holds__emit(struct lock_holds *holds, const struct lock_wait *wait, uint64_t from_ns,
                                      uint64_t to_ns)
{
    emit_history(holds, moments_of(wait->first_address), wait->first_address, from_ns, to_ns);
    if (wait->address != wait->first_address)
        emit_history(holds, moments_of(wait->address), wait->first_address, from_ns, to_ns);
    const struct hold *last = emit_history(holds, wait->first_address, wait->first_address, from_ns, to_ns);
    const struct hold *moved = wait->address == wait->first_address
                                   ? NULL
                                   : emit_history(holds, wait->address, wait->first_address, from_ns, to_ns);
    return moved ? moved->holder : last ? last->holder : NULL;
}

static bool trim_history(const struct map_slot *slot, void *context)
{
    struct lock_holds *holds = context;
    history *kept = slot->value;
    size_t old = count_ended_by(kept, holds->trim_ns);
    for (size_t i = 0; i < old; i++)
        dictionary_unref(kept->items[i].hold.holder);
    holds->count -= old;
    kept->count -= old;
    memmove(kept->items, kept->items + old, kept->count * sizeof(*kept->items));
    if (kept->count)
        return true;
    array__free(kept);
    free(kept);
    return false;
}

void lock_holds__trim(struct lock_holds *holds, uint64_t time_ns)
{
    holds->trim_ns = time_ns;
    map__filter(&holds->by_address, trim_history, holds);
}
