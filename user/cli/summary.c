#include "cli/summary.h"

#include "base/clock.h"
#include "base/units.h"
#include "profile/gaps.h"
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
static void list_events(struct buffer *text, const struct tally *tally, const struct recorder_options *options)
{
    for (size_t i = 0; i < COUNT_OF(nouns); i++) {
        uint64_t count = tally->events[nouns[i].kind];
        if (count || (options && is_requested(nouns[i].kind, options)))
            buffer__printf(text, "%s%s %s", text->size ? ", " : "", format_count(count).text,
                           count == 1 ? nouns[i].one : nouns[i].many);
    }
}

// Rounded down, so that 100% means all.
static double whole_percent(const struct tally *tally)
{
    uint64_t hundredths = tally->whole_stacks * 10000 / tally->stacks;
    return (double)hundredths / 100;
}

void show_progress(const struct tally *tally, uint64_t elapsed_ns, uint64_t limit_ns)
{
    struct buffer events = { 0 };
    list_events(&events, tally, NULL);
    log_progress("%s%s%s  %s  %s  (Ctrl-C stops)",
                 elapsed_ns < SECOND ? "0 s" : format_time(elapsed_ns / SECOND * SECOND).text, limit_ns ? " of " : "",
                 limit_ns ? format_time(limit_ns).text : "", format_size(tally->bytes).text,
                 events.size ? buffer__text(&events) : "no events yet");
    buffer__free(&events);
}

bool show_summary(const struct tally *tally, const struct recorder_options *options, uint64_t elapsed_ns)
{
    struct buffer events = { 0 };
    list_events(&events, tally, options);
    log_info("%s of %s %s: %s", format_time(elapsed_ns).text, format_count(tally->processes).text,
             tally->processes == 1 ? "process" : "processes", buffer__text(&events));
    buffer__free(&events);

    if (tally->stacks)
        log_info("%.2f%% of %s %s whole%s", whole_percent(tally), format_count(tally->stacks).text,
                 tally->stacks == 1 ? "stack is" : "stacks are",
                 tally->whole_stacks < tally->stacks ? "; in the others a [marker] frame says why not" : "");
    array__each (loss, &tally->losses)
        log_warning("%s %s", format_count(loss->count).text, loss->reason);

    bool hides_inlining =
        tally->hides_inlining && (tally->events[EVENT_CPU] || tally->events[EVENT_WALL] || tally->events[EVENT_PERF]);
    if (hides_inlining)
        log_info(GAP_HIDDEN_INLINING);
    struct buffer absent = { 0 };
    list_requested(&absent, options, tally);
    bool has_every_kind = absent.size == 0;
    if (!has_every_kind)
        log_info("asked for, but none was recorded: %s", buffer__text(&absent));
    buffer__free(&absent);
    // Every loss and gap has had its warning, and so has anything else that went wrong on the way.
    return has_every_kind && !hides_inlining && !log_has_warned();
}
