#include "cli/summary.h"

#include "base/clock.h"
#include "base/units.h"
#include "model/gaps.h"
#include "recorder/requested.h"

static const struct {
    enum event_kind kind;
    const char *one, *many;
} nouns[] = {
    { EVENT_CPU, "CPU sample", "CPU samples" },         { EVENT_WALL, "wall-clock sample", "wall-clock samples" },
    { EVENT_OFF_CPU, "off-CPU wait", "off-CPU waits" }, { EVENT_PERF, "perf event", "perf events" },
    { EVENT_ALLOCATION, "allocation", "allocations" },  { EVENT_LIVE, "live object", "live objects" },
    { EVENT_MONITOR, "monitor wait", "monitor waits" }, { EVENT_PARK, "park", "parks" },
};

// With `options`, also the kinds that were asked for and never came.
static void list_events(struct buffer *text, const struct recorder_stats *stats, const struct recorder_options *options)
{
    for (size_t i = 0; i < COUNT_OF(nouns); i++) {
        uint64_t count = stats->events[nouns[i].kind];
        if (count || (options && is_requested(nouns[i].kind, options)))
            buffer__printf(text, "%s%s %s", text->size ? ", " : "", format_count(count).text,
                           count == 1 ? nouns[i].one : nouns[i].many);
    }
}

// Rounded down, so that 100% means all.
static double whole_percent(const struct recorder_stats *stats)
{
    uint64_t hundredths = stats->whole_stacks * 10000 / stats->stacks;
    return (double)hundredths / 100;
}

void show_progress(const struct recorder_stats *stats, uint64_t elapsed_ns, uint64_t limit_ns)
{
    struct buffer events = { 0 };
    list_events(&events, stats, NULL);
    log_progress("%s%s%s  %s  %s  (Ctrl-C stops)",
                 elapsed_ns < SECOND ? "0 s" : format_time(elapsed_ns / SECOND * SECOND).text, limit_ns ? " of " : "",
                 limit_ns ? format_time(limit_ns).text : "", format_size(stats->bytes).text,
                 events.size ? buffer__text(&events) : "no events yet");
    buffer__free(&events);
}

bool show_summary(const struct recorder_stats *stats, const struct recorder_options *options, uint64_t elapsed_ns)
{
    struct buffer events = { 0 };
    list_events(&events, stats, options);
    log_info("%s of %s %s: %s", format_time(elapsed_ns).text, format_count(stats->processes).text,
             stats->processes == 1 ? "process" : "processes", buffer__text(&events));
    buffer__free(&events);

    if (stats->stacks)
        log_info("%.2f%% of %s %s whole%s", whole_percent(stats), format_count(stats->stacks).text,
                 stats->stacks == 1 ? "stack is" : "stacks are",
                 stats->whole_stacks < stats->stacks ? "; in the others a [marker] frame says why not" : "");
    for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++) {
        if (stats->losses[reason])
            log_warning("%s %s", format_count(stats->losses[reason]).text, loss_infos[reason].text);
    }

    bool hides_inlining =
        stats->hides_inlining && (stats->events[EVENT_CPU] || stats->events[EVENT_WALL] || stats->events[EVENT_PERF]);
    if (hides_inlining)
        log_info(GAP_HIDDEN_INLINING);
    struct buffer absent = { 0 };
    list_requested(&absent, options, stats);
    bool has_every_kind = absent.size == 0;
    if (!has_every_kind)
        log_info("asked for, but none was recorded: %s", buffer__text(&absent));
    buffer__free(&absent);
    // Every loss and gap has had its warning, and so has anything else that went wrong on the way.
    return has_every_kind && !hides_inlining && !log_has_warned();
}
