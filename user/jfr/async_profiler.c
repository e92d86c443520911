#include "jfr/async_profiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

#define DEFAULT_CPU_INTERVAL (10 * MILLISECOND)
#define DEFAULT_WALL_INTERVAL (50 * MILLISECOND)

void async_settings__learn(struct async_settings *settings, const char *name, const char *value)
{
    if (strcmp(name, "version") == 0) { // the first setting of each recording
        *settings = (struct async_settings){ 0 };
    } else if (strcmp(name, "event") == 0) {
        snprintf(settings->event, sizeof(settings->event), "%s", value);
    } else if (strcmp(name, "interval") == 0) {
        settings->interval = strtoull(value, NULL, 10);
    } else if (strcmp(name, "nativemem") == 0) {
        settings->malloc_interval = value[0] == '-' ? 0 : strtoull(value, NULL, 10);
    } else if (strcmp(name, "wall") == 0) {
        settings->has_wall_beside = true;
        settings->wall_ns = strtoull(value, NULL, 10);
    }
}

uint64_t async_settings__wall_ns(const struct async_settings *settings)
{
    uint64_t interval_ns = settings->has_wall_beside ? settings->wall_ns : settings->interval;
    return interval_ns ? interval_ns : DEFAULT_WALL_INTERVAL;
}

static bool is_cpu_time(const char *event)
{
    return !event[0] || strcmp(event, "cpu") == 0 || strcmp(event, "itimer") == 0 || strcmp(event, "ctimer") == 0 ||
           strcmp(event, "cpu-clock") == 0;
}

void async_settings__classify(const struct async_settings *settings, struct dictionary *dict, bool marks_wall,
                              struct event *sample)
{
    bool may_have_wall = settings->has_wall_beside || !settings->event[0];
    if (strcmp(settings->event, "wall") == 0 || (marks_wall && may_have_wall)) {
        sample->kind = EVENT_WALL;
        sample->weight = async_settings__wall_ns(settings);
    } else if (is_cpu_time(settings->event)) {
        sample->weight = settings->interval ? settings->interval : DEFAULT_CPU_INTERVAL;
    } else {
        // async-profiler's default period depends on the event and on the release. Without an interval, the weight is
        // unknown.
        sample->kind = EVENT_PERF;
        sample->name = dictionary__text(dict, settings->event);
        sample->weight = settings->interval;
    }
}
