#include "model/event.h"

#include <sys/param.h>

// The part of `whole` that falls between two offsets from the event's start. Each end is rounded by itself, so that the
// shares of adjoining ranges add up to the whole.
static uint64_t share(uint64_t whole, uint64_t from_ns, uint64_t to_ns, uint64_t duration_ns)
{
    unsigned __int128 wide = whole;
    return (wide * to_ns + duration_ns / 2) / duration_ns - (wide * from_ns + duration_ns / 2) / duration_ns;
}

bool event__clip(struct event *event, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t start_ns = event->time_ns, duration_ns = event->duration_ns;
    if (!event__is_spread(event))
        return start_ns <= to_ns && event__end_ns(event) >= from_ns;

    // From here on, times count from the event's start.
    from_ns -= MIN(start_ns, from_ns);
    to_ns = MIN(to_ns - MIN(start_ns, to_ns), duration_ns);
    if (from_ns >= to_ns)
        return false;
    event->time_ns += from_ns;
    event->duration_ns = to_ns - from_ns;

    if (event_kinds[event->kind].unit == VALUE_SAMPLES) {
        uint64_t count = share(event->count, from_ns, to_ns, duration_ns);
        event->weight = count ? share(event->weight, 0, count, event->count) : 0;
        event->count = count;
        return count > 0;
    }
    event->weight = share(event->weight, from_ns, to_ns, duration_ns);
    if (event_kind_has(event->kind, KIND_LOCK))
        event->lock.unfinished |= to_ns < duration_ns;
    if (event_kind_has(event->kind, KIND_SCHEDULER)) {
        uint64_t ready_ns = MAX(duration_ns - MIN(event->wait.queue_ns, duration_ns), from_ns);
        event->wait.queue_ns = to_ns - MIN(ready_ns, to_ns);
        event->wait.unfinished |= to_ns < duration_ns;
    }
    if (event->kind == EVENT_SAFEPOINT) {
        event->safepoint.reach_ns = MIN(MAX(event->safepoint.reach_ns, from_ns), to_ns) - from_ns;
        event->safepoint.earlier_ns += from_ns;
        event->safepoint.continued |= from_ns > 0;
        event->safepoint.unfinished |= to_ns < duration_ns;
    }
    return true;
}
