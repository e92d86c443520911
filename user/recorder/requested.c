#include "recorder/requested.h"

#include <string.h>

#include "capture/event_name.h"

bool is_requested(enum event_kind kind, const struct recorder_options *options)
{
    switch (kind) {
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
    case EVENT_LIVE:
        return options->agent.live;
    case EVENT_MONITOR:
    case EVENT_PARK:
        return options->agent.locks;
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

static bool has_kind(const struct recorder_stats *stats, enum event_kind kind)
{
    return stats->events[kind] || (kind == EVENT_MONITOR && stats->events[EVENT_PARK]);
}

void list_requested(struct buffer *list, const struct recorder_options *options, const struct recorder_stats *stats)
{
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        if (event_kind_name(kind) && is_requested(kind, options) && !(stats && has_kind(stats, kind)))
            buffer__printf(list, "%s%s", list->size ? ", " : "", event_kind_name(kind));
    }
    for (size_t i = 0; i < options->sampling.event_count; i++) {
        struct named_event event;
        if (named_event__parse(options->sampling.events[i], &event, &(struct error){ 0 }) == 0 &&
            !(stats && has_perf_event(stats, event.name)))
            buffer__printf(list, "%s%s", list->size ? ", " : "", event.name);
    }
}
