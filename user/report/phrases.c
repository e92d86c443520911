#include "report/phrases.h"

#include <math.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "model/process_name.h"
#include "report/holder_phrases.h"
#include "report/ranking.h"

void phrase_name(struct buffer *out, const char *name)
{
    char printable[MAX_SYMBOL_BYTES];
    buffer__printf(out, "%s", text_printable(name, printable, sizeof(printable)));
}

void phrase_frame(struct buffer *out, const struct frame *frame)
{
    if (frame__is_java(frame)) {
        struct buffer class = { 0 };
        append_class_without_address(&class, frame->method->type->name->text);
        phrase_name(out, buffer__text(&class));
        buffer__printf(out, ".");
        buffer__free(&class);
    }
    phrase_name(out, frame->method->name->text);
    if (frame->line)
        buffer__printf(out, ":%u", frame->line);
}

void phrase_short_frame(struct buffer *out, const struct frame *frame)
{
    struct buffer whole = { 0 };
    phrase_frame(&whole, frame);
    buffer__printf(out, "%s", frame__is_java(frame) ? text_base_name(buffer__text(&whole)) : buffer__text(&whole));
    buffer__free(&whole);
}

void phrase_process(struct buffer *out, const struct process *process)
{
    struct buffer name = { 0 };
    process_name__whole(&name, &process->info);
    phrase_name(out, buffer__text(&name));
    buffer__free(&name);
}

void phrase_side(struct buffer *out, const struct report_side *side)
{
    phrase_name(out, text_base_name(side->names.items[0]));
    if (side->names.count > 1)
        buffer__printf(out, " and %zu more", side->names.count - 1);
    if (!side->start_ns)
        return;
    buffer__printf(out, ": %s from %s", format_time(side->recorded_ns).text, format_local_date(side->start_ns).text);
}

void phrase_processes(struct buffer *out, const struct report *report)
{
    ranking processes = rank(&report->processes);
    struct map pids = { 0 };
    array__each (process, &processes)
        map__put_number(&pids, ((const struct process *)process->object)->info.pid, 1);
    if (pids.count > 1) {
        buffer__printf(out, ", %zu processes", pids.count);
    } else if (pids.count) {
        buffer__printf(out, ", ");
        phrase_process(out, processes.items[0].object);
    }
    map__free(&pids);
    array__free(&processes);
}

void phrase_notes(struct buffer *out, const struct report *report)
{
    safepoint_totals__describe(&report->safepoints, out);
    if (report->pauses.count)
        buffer__printf(out, "Collections: %s pause%s, %s in all, the longest %s%s\n",
                       format_count(report->pauses.count).text, report->pauses.count == 1 ? "" : "s",
                       format_time(report->pauses.total_ns).text, format_time(report->pauses.longest_ns).text,
                       report->safepoints.total_ns || report->is_filtered
                           ? ""
                           : "; the JVM's other stops are unknown without --safepoints");
    if (report->peak_rss)
        buffer__printf(out, "Memory of one process: at most %s resident%s%s\n", format_size(report->peak_rss).text,
                       report->peak_heap ? ", heap in use " : "",
                       report->peak_heap ? format_size(report->peak_heap).text : "");
}

static bool has_events(const struct report *report, const char *kind, int side)
{
    array__each (series, &report->series) {
        if (!series__is_called(*series, kind))
            continue;
        array__each (bucket, &(*series)->buckets) {
            if (!report->options->compare || bucket->slot == side)
                return true;
        }
    }
    return false;
}

static void phrase_absent_kinds(struct buffer *out, const struct report *report, int side, const char *label)
{
    size_t count = 0;
    array__each (kind, &report->sides[side].omissions.requested) {
        if (has_events(report, (*kind)->text, side))
            continue;
        if (count++)
            buffer__printf(out, ", ");
        else
            buffer__printf(out, "Asked for%s, but none was recorded: ", label);
        phrase_name(out, (*kind)->text);
    }
    buffer__printf(out, "%s", count ? "\n" : "");
}

void phrase_omissions(struct buffer *out, const struct report *report, const char *kind)
{
    for (int side = 0; side <= report->options->compare; side++) {
        const char *label = !report->options->compare ? "" : side ? " after" : " before";
        omissions__describe(&report->sides[side].omissions, out, label, kind);
        // A filter may be what left none.
        if (!kind && !report->is_filtered)
            phrase_absent_kinds(out, report, side, label);
    }
    if (report->alignment_note.size)
        buffer__printf(out, "%.*s\n", (int)report->alignment_note.size, (const char *)report->alignment_note.bytes);
}

static void phrase_too_short(struct buffer *out, const struct report *report, const struct leaks *leaks)
{
    const struct heap *best = NULL;
    array__each (site, &leaks->sites) {
        if ((*site)->trend != TREND_TOO_SHORT)
            return;
        if (!best || (*site)->heap->snapshots > best->snapshots)
            best = (*site)->heap;
    }
    if (best && report->options->filter.threads.count)
        buffer__printf(out, "Growth is recorded for sites, not for threads; leave out --thread to have it judged.");
    else if (best && report->options->filter.labels.count)
        buffer__printf(out, "Growth is recorded for sites, not for labels; leave out --label to have it judged.");
    else if (best && !trace_filter__is_empty(&report->options->filter.ids))
        buffer__printf(out,
                       "Growth is recorded for sites, not for spans; leave out --trace and --span to have it judged.");
    else if (best && best->is_native)
        buffer__printf(out, "The recording is too short to judge growth, which needs %s. Record for longer.",
                       format_time(LEAKS_MIN_SPAN).text);
    else if (best)
        buffer__printf(
            out,
            "The recording is too short to judge growth: it has %llu heap snapshot%s over %s, and needs %d over %s. "
            "Record for longer.",
            (unsigned long long)best->snapshots, best->snapshots == 1 ? "" : "s",
            format_time(best->last_ns - best->first_ns).text, LEAKS_MIN_SNAPSHOTS, format_time(LEAKS_MIN_SPAN).text);
}

void phrase_leak_notes(struct buffer *out, const struct report *report, const struct leaks *leaks)
{
    size_t before = out->size;
    phrase_too_short(out, report, leaks);
    array__each (site, &leaks->sites) {
        if ((*site)->samples && (*site)->heap->has_site_events && heap__may_have_garbage((*site)->heap)) {
            buffer__printf(
                out,
                "%sThe final snapshot did not follow a collection of the whole heap, so it counts garbage in the "
                "old generation too. Record with --live-gc to settle what is alive and what grows.",
                out->size > before ? "\n" : "");
            return;
        }
    }
}

void phrase_site_title(struct buffer *out, struct dictionary *dict, const struct leak_site *site)
{
    buffer__printf(out, "%s", site->heap->is_native ? native_site__title(site) : type_name(dict, site->type)->text);
}

void phrase_retained(struct buffer *out, const struct leak_site *site)
{
    buffer__printf(out, "%s%s retained", site->bytes && heap__may_have_garbage(site->heap) ? "up to " : "",
                   site->bytes ? format_size(site->bytes).text : "an unknown size");
}

void phrase_growth(struct buffer *out, const struct leak_site *site)
{
    if (site->heap->snapshots > 1 && site->trend != TREND_STEADY)
        buffer__printf(out, "+%s/s", format_size((uint64_t)fmin(site->bytes_per_second, 1e18)).text);
}

void phrase_holder(struct buffer *out, const struct leak_site *site)
{
    if (site->heap->is_native)
        buffer__printf(out, "%s", native_site__advice(site) ?: "");
    else if (site->path)
        buffer__printf(out, "%s", site->path->text);
    else if (site->heap->no_path)
        buffer__printf(out, "unknown: %s", site->heap->no_path->text);
    else
        buffer__printf(out, "unknown: no path was recorded; --live-roots searches for one");
}

void phrase_caller(struct buffer *out, const struct frame *frame)
{
    if (frame)
        phrase_frame(out, frame);
    else
        buffer__printf(out, "no further caller");
}

void phrase_difference(struct buffer *out, const struct leaks *leaks, size_t index)
{
    struct site_difference difference;
    if (!leaks__find_difference(leaks, index, &difference))
        return;
    buffer__printf(out, "has ");
    phrase_caller(out, difference.here);
    buffer__printf(out, " where suspect %zu has ", difference.other + 1);
    phrase_caller(out, difference.there);
}

void phrase_confidence(struct buffer *out, const struct leak_site *site)
{
    buffer__printf(out, "%s sample%s", format_count(site->samples).text, site->samples == 1 ? "" : "s");
    if (site->heap->is_native && site->variance > 0)
        buffer__printf(out, ", ±%.0f%%", 100 * sqrt(site->variance) / fmax((double)site->bytes, 1));
    else if (site->samples && !site->heap->is_native)
        buffer__printf(out, ", ±%.0f%%", 100 / sqrt((double)site->samples));
}

void phrase_age(struct buffer *out, const struct leak_site *site)
{
    if (site->oldest_ns)
        buffer__printf(out, "the oldest is %s old", format_time(site->oldest_ns).text);
    else
        buffer__printf(out, "unknown");
    if (site->collections)
        buffer__printf(out, " and survived %u collection%s", site->collections, site->collections == 1 ? "" : "s");
    if (site->dead_samples)
        buffer__printf(out, "; %s %s, at %s on average", format_count(site->dead_samples).text,
                       site->heap->is_native ? "freed" : "died",
                       format_time(site->dead_lifetime_ns / site->dead_samples).text);
    else if (site->heap->has_site_events)
        buffer__printf(out, site->heap->is_native ? "; none was freed" : "; none was seen to die");
}

void phrase_wait_details(struct buffer *out, const struct report *report, const struct wait_group *group)
{
    const struct event *slowest = &group->slowest;
    if (group->is_sampled) {
        buffer__printf(out, "sampled from unmounted virtual threads, so single waits are not timed\n");
        phrase_holders(out, report, group);
        return;
    }
    buffer__printf(out, "slowest at %s",
                   format_time(slowest->time_ns > report->origin_ns ? slowest->time_ns - report->origin_ns : 0).text);
    if (slowest->thread) {
        buffer__printf(out, " in ");
        phrase_name(out, thread_name(slowest->thread));
    }
    if (percent(group->queue_ns, group->total_ns) >= 1)
        buffer__printf(out, "; %.0f%% of all in the run queue", fmin(percent(group->queue_ns, group->total_ns), 100));
    if (group->unfinished)
        buffer__printf(out, "; %s had not ended", format_count(group->unfinished).text);
    buffer__printf(out, "\n");
    if (event_kind_has(slowest->kind, KIND_LOCK))
        phrase_holders(out, report, group);
    else
        phrase_wakers(out, report, group);
}
