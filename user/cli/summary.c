#include "cli/summary.h"

#include "base/clock.h"
#include "base/units.h"
#include "model/gaps.h"
#include "recorder/requested.h"

// Rounded down, so that 100% means all.
static double whole_percent(const struct recorder_stats *stats)
{
    uint64_t hundredths = stats->whole_stacks * 10000 / stats->stacks;
    return (double)hundredths / 100;
}

void show_progress(const struct recorder_stats *stats, uint64_t elapsed_ns, uint64_t limit_ns)
{
    struct buffer events = { 0 };
    list_event_counts(&events, stats, NULL);
    log_progress("%s%s%s  %s  %s  (Ctrl-C stops)",
                 elapsed_ns < SECOND ? "0 s" : format_time(elapsed_ns / SECOND * SECOND).text, limit_ns ? " of " : "",
                 limit_ns ? format_time(limit_ns).text : "", format_size(stats->bytes).text,
                 events.size ? buffer__text(&events) : "no events yet");
    buffer__free(&events);
}

bool show_summary(const struct recorder_stats *stats, const struct recorder_options *options, uint64_t elapsed_ns)
{
    struct buffer events = { 0 };
    list_event_counts(&events, stats, options);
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
