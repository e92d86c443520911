#include "recorder/requested.h"

#include <string.h>

#include "base/units.h"
#include "capture/event_name.h"

static bool is_requested(enum event_kind kind, const struct recorder_options *options)
{
    switch (event_kind_reported_as(kind)) {
    case EVENT_CPU:
        return options->sampling.cpu_hz;
    case EVENT_WALL:
        return options->sampling.wall_ns;
    case EVENT_OFF_CPU:
        return options->sampling.off_cpu;
    case EVENT_PERF:
        return options->sampling.event_count;
    case EVENT_ALLOCATION:
        return options->agent.allocations;
    case EVENT_MALLOC:
        return options->sampling.malloc_interval;
    case EVENT_LIVE:
        return options->agent.live;
    case EVENT_MONITOR:
        return options->agent.locks;
    case EVENT_SAFEPOINT:
        return options->sampling.safepoints;
    default:
        return false;
    }
}

static bool has_perf_event(const struct recorder_stats *stats, const char *name)
{
    array__each (known, &stats->perf_events) {
        if (strcmp(*known, name) == 0)
            return true;
    }
    return false;
}

void list_event_counts(struct buffer *list, const struct recorder_stats *stats, const struct recorder_options *options)
{
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        uint64_t count = stats->events[kind];
        if (event_kinds[kind].noun && (count || (options && kind != EVENT_MUTEX && is_requested(kind, options))))
            buffer__printf(list, "%s%s %s%s", list->size ? ", " : "", format_count(count).text, event_kinds[kind].noun,
                           count == 1 ? "" : "s");
    }
}

void list_requested(struct buffer *list, const struct recorder_options *options, const struct recorder_stats *stats)
{
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        if (event_kind_name(kind) && is_requested(kind, options) && !(stats && event_kind_total(kind, stats->events)))
            buffer__printf(list, "%s%s", list->size ? ", " : "", event_kind_name(kind));
    }
    for (size_t i = 0; i < options->sampling.event_count; i++) {
        struct named_event event;
        if (named_event__parse(options->sampling.events[i], &event, &(struct error){ 0 }) == 0 &&
            !(stats && has_perf_event(stats, event.name)))
            buffer__printf(list, "%s%s", list->size ? ", " : "", event.name);
    }
}
