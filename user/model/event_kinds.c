#include "model/event_kinds.h"

#include <stddef.h>
#include <strings.h>

#define WAIT_FLAGS (KIND_SPREAD | KIND_BLOCKED | KIND_SHOWS_HOLDER)
#define AGENT_FLAGS (KIND_HAS_CLASS | KIND_BY_ANNOTATION | KIND_PYROSCOPE)

// clang-format off
const struct event_kind_info event_kinds[EVENT_KIND_COUNT] = {
    [EVENT_CPU] = { EVENT_CLASS_SAMPLE, "cpu", .title = "CPU", .rank = 10, .unit = VALUE_SAMPLES,
        .noun = "CPU sample", .second_series = "cpu-time", .flags = KIND_ON_CPU | KIND_SHOWS_HOLDER | KIND_PYROSCOPE },
    [EVENT_WALL] = { EVENT_CLASS_SAMPLE, "wall", .title = "Wall clock", .rank = 20, .unit = VALUE_SAMPLES,
        .noun = "wall-clock sample", .second_series = "native",
        .flags = WAIT_FLAGS | KIND_BY_CALL_SITE | KIND_PYROSCOPE },
    [EVENT_OFF_CPU] = { EVENT_CLASS_WAIT, "offcpu", .title = "Off CPU", .rank = 60, .unit = VALUE_NANOSECONDS,
        .noun = "off-CPU wait", .flags = WAIT_FLAGS | KIND_SCHEDULER },
    [EVENT_PERF] = { EVENT_CLASS_SAMPLE, "perf", .title = "Perf events", .rank = 70, .unit = VALUE_OCCURRENCES,
        .noun = "perf event", .flags = KIND_NAMED_BY_EVENT | KIND_ON_CPU | KIND_BY_CALL_SITE },
    [EVENT_ALLOCATION] = { EVENT_CLASS_SAMPLE, "alloc", .title = "Allocations", .rank = 30, .unit = VALUE_BYTES,
        .pprof_type = "alloc_space", .noun = "allocation", .second_series = "tlab", .flags = AGENT_FLAGS },
    [EVENT_LIVE] = { EVENT_CLASS_SNAPSHOT, "live", .title = "Live objects", .rank = 40, .unit = VALUE_BYTES,
        .pprof_type = "inuse_space", .noun = "live object", .flags = AGENT_FLAGS | KIND_LIVE_OBJECT },
    [EVENT_LIVE_SITE] = { EVENT_CLASS_SNAPSHOT, .report_as = EVENT_LIVE, .unit = VALUE_BYTES, .flags = KIND_HAS_CLASS },
    [EVENT_MALLOC] = { EVENT_CLASS_SAMPLE, "nativemem", .title = "Native allocations", .rank = 44, .unit = VALUE_BYTES,
        .pprof_type = "alloc_space", .noun = "native allocation", .flags = KIND_NATIVE | KIND_BY_CALL_SITE },
    [EVENT_NATIVE_BLOCK] = { EVENT_CLASS_SNAPSHOT, "nativeleak", .title = "Native memory not freed", .rank = 45,
        .unit = VALUE_BYTES, .pprof_type = "inuse_space", .noun = "unfreed block", .flags = KIND_NATIVE },
    [EVENT_FREE] = { EVENT_CLASS_RELEASE, .flags = KIND_NATIVE },
    [EVENT_MONITOR] = { EVENT_CLASS_WAIT, "lock", .title = "Locks", .rank = 50, .unit = VALUE_NANOSECONDS,
        .pprof_type = "delay", .noun = "monitor wait", .tag = "[monitor]", .second_series = "condition",
        .flags = WAIT_FLAGS | AGENT_FLAGS | KIND_LOCK },
    [EVENT_PARK] = { EVENT_CLASS_WAIT, .report_as = EVENT_MONITOR, .unit = VALUE_NANOSECONDS,
        .noun = "park", .tag = "[park]", .flags = WAIT_FLAGS | AGENT_FLAGS | KIND_LOCK | KIND_MAY_BE_IDLE },
    [EVENT_MUTEX] = { EVENT_CLASS_WAIT, .report_as = EVENT_MONITOR, .unit = VALUE_NANOSECONDS,
        .noun = "mutex wait", .tag = "[mutex]", .flags = WAIT_FLAGS | KIND_LOCK },
    [EVENT_LOCK_HOLD] = { EVENT_CLASS_INTERVAL, .unit = VALUE_NANOSECONDS, .flags = KIND_SPREAD | KIND_SHOWS_HOLDER },
    [EVENT_SAFEPOINT] = { EVENT_CLASS_WAIT, "safepoint", .title = "Safepoints", .rank = 45, .unit = VALUE_NANOSECONDS,
        .noun = "safepoint", .flags = KIND_SPREAD },
    [EVENT_PINNED] = { EVENT_CLASS_WAIT, "pinned", .title = "Pinned virtual threads", .rank = 25,
        .unit = VALUE_NANOSECONDS, .noun = "pinned wait", .tag = "[pinned]", .flags = KIND_SPREAD | KIND_BLOCKED },
    [EVENT_COLLECTION] = { .class = EVENT_CLASS_INTERVAL },
    [EVENT_MEMORY] = { .class = EVENT_CLASS_GAUGE },
    [EVENT_LOSS] = { .class = EVENT_CLASS_META },
    [EVENT_SETTING] = { EVENT_CLASS_META, .flags = KIND_LASTS_FOR_CHUNK },
    [EVENT_GAP] = { EVENT_CLASS_META, .flags = KIND_LASTS_FOR_CHUNK },
};
// clang-format on

const char *event_kind_name(enum event_kind kind)
{
    return event_kind_has(kind, KIND_NAMED_BY_EVENT) ? NULL : event_kinds[kind].name;
}

bool event_kind_by_name(const char *name, enum event_kind *kind)
{
    for (enum event_kind known = 0; known < EVENT_KIND_COUNT; known++) {
        if (event_kind_name(known) && strcasecmp(name, event_kind_name(known)) == 0) {
            *kind = known;
            return true;
        }
    }
    return false;
}

uint64_t event_kind_total(enum event_kind kind, const uint64_t counts[EVENT_KIND_COUNT])
{
    uint64_t total = 0;
    for (enum event_kind part = 0; part < EVENT_KIND_COUNT; part++)
        total += event_kind_reported_as(part) == kind && event_kinds[part].noun ? counts[part] : 0;
    return total;
}
