// Writes the page's series: the events of each kind, and the waits among them.
#include "report/changes.h"
#include "report/event_log.h"
#include "report/holder_phrases.h"
#include "report/page_writer.h"
#include "report/phrases.h"
#include "report/significance.h"
#include "report/thread_pools.h"

static bool shows_threads(const struct series *series)
{
    return series->kind == EVENT_CPU || event_kind_has(series->kind, KIND_BLOCKED);
}

// Every sleeping thread is in the scheduler, and every hit of a tracepoint at that point, which says nothing.
static bool is_by_call_site(const struct series *series)
{
    return event_kind_has(series->kind, KIND_BY_CALL_SITE | KIND_BLOCKED) || series->waits;
}

void page__put_sample_key(struct page *page, const struct series *series, const struct bucket *bucket,
                          const struct process *process, long group)
{
    const struct stack *stack = bucket->stack;
    size_t self = is_by_call_site(series) ? stack_call_site(stack)
                                          : stack->depth > 1 && frame_category(stack->frames[0]) == CATEGORY_DETAIL;
    const struct stack *shown = bucket__stack(bucket, page->report->dict, (struct line_options){ .details = true });
    page__integer(page, NULL, numbering__of(&page->stacks, shown));
    page__integer(page, NULL, page__owner(page, bucket->thread, process));
    page__integer(page, NULL,
                  bucket->is_idle         ? ACTIVITY_IDLE
                  : shows_threads(series) ? bucket__activity(bucket, series)
                                          : ACTIVITY_CPU);
    page__integer(page, NULL, group);
    page__integer(page, NULL, (int64_t)(stack->depth - 1 - self));
}

static void put_samples(struct page *page, const struct series *series, struct timed_table *table)
{
    page__open_table(page, "samples", SAMPLE_FIELDS);
    array__each (key, &table->keys)
        page__put_sample_key(page, series, &series->buckets.items[key->tag], key->process,
                             numbering__of(&page->groups, key->subject));
    unsigned columns = series->unit == VALUE_SAMPLES       ? COLUMN_COUNT
                       : series->unit == VALUE_NANOSECONDS ? COLUMN_TIME
                                                           : COLUMN_WEIGHT;
    columns |= page->report->options->compare ? COLUMN_COUNT : 0;
    page__close_table(page, table, columns | (event_kind_has(series->kind, KIND_SCHEDULER) ? COLUMN_PART : 0));
}

// A comparison has no log, since its stacks are aligned only after they were read. Each bucket is a row, whose time is
// its side.
static void put_compared_samples(struct page *page, const struct series *series)
{
    struct timed_table table = { 0 };
    array__each (bucket, &series->buckets) {
        uint64_t side = page->report->origin_ns + bucket->slot;
        uint32_t key = timed_table__key(&table, (struct timed_key){ .tag = bucket - series->buckets.items });
        array__push(&table.rows,
                    (struct timed_row){ .key = key,
                                        .start_ns = side,
                                        .end_ns = side,
                                        .count = (double)bucket->count / (double)series->scale,
                                        .weight = (double)bucket->weight / (double)series__weight_scale(series) });
    }
    put_samples(page, series, &table);
    timed_table__free(&table);
}

static void put_waits(struct page *page, struct timed_table *table)
{
    page__open_table(page, "waits", "group owner unfinished reason");
    array__each (key, &table->keys) {
        page__integer(page, NULL, numbering__of(&page->groups, key->subject));
        page__integer(page, NULL, page__owner(page, key->thread, key->process));
        page__integer(page, NULL, (int64_t)key->tag);
        page__integer(page, NULL, numbering__of(&page->names, ((const struct frame *)key->object)->method->name));
    }
    page__close_table(page, table, COLUMN_COUNT | COLUMN_TIME | COLUMN_PART);
}

// For each side: the time that one sample stands for, and whether the number of samples is known.
static void put_sides(struct page *page, const struct series *series)
{
    struct baseline baseline = baseline_of(page->report, series);
    double weights[2] = { 0 }, counts[2] = { 0 };
    array__each (bucket, &series->buckets) {
        weights[bucket->slot] += (double)bucket->weight;
        counts[bucket->slot] += (double)bucket->count;
    }
    page__open(page, "sampleNs", '[');
    for (int side = 0; side < 2; side++) {
        bool is_time = event_kinds[series->kind].unit == VALUE_SAMPLES && counts[side] > 0;
        page__real(page, NULL, is_time ? weights[side] * (double)series->scale / counts[side] : 0);
    }
    page__close(page, ']');
    page__open(page, "countsSamples", '[');
    for (int side = 0; side < 2; side++)
        page__integer(page, NULL, baseline.samples[side] > 0 || !page->report->sides[side].has_text);
    page__close(page, ']');
}

// The methods that `weft diff` leads with. The page works out their figures, for whatever its filters leave.
static void put_changes(struct page *page, const struct series *series)
{
    const struct report_options *options = page->report->options;
    struct baseline baseline = baseline_of(page->report, series);
    line_array lines = series__lines(series, &page->naming,
                                     (struct line_options){ .idle = options->idle, .details = true, .compare = true });
    change_array changes = leading_changes(&lines, &page->naming, &baseline, options->top ?: LEADING_CHANGES);
    page__open(page, "changes", '[');
    array__each (change, &changes) {
        page__open(page, NULL, '{');
        page__string(page, "name", change->name->text);
        page__string(page, "callee", change->callee ? change->callee->text : NULL);
        page__close(page, '}');
    }
    page__close(page, ']');
    array__free(&changes);
    page__real(page, "leastChange", MIN_LEADING_CHANGE / 100);
    array__free(&lines);
}

static void put_one_series(struct page *page, const struct series *series)
{
    static const char *const units[] = {
        [VALUE_SAMPLES] = "samples", [VALUE_BYTES] = "bytes", [VALUE_NANOSECONDS] = "ns", [VALUE_OCCURRENCES] = "events"
    };
    struct report *report = page->report;
    page__open(page, NULL, '{');
    page__string(page, "name", series->name);
    page__string(page, "title", series->title);
    page__string(page, "unit", units[series->unit]);
    page__integer(page, "decimals", series->scale > 1 ? 6 : 0);
    page__flag(page, "isAdditive", event_kind_is_additive(series->kind));
    page__flag(page, "isOnCpu", event_kind_has(series->kind, KIND_ON_CPU));
    page__flag(page, "isByCallSite", is_by_call_site(series));
    page__flag(page, "showsThreads", shows_threads(series));
    put_sides(page, series);

    const struct leaks *leaks = report__leaks(report, series);
    if (!report->log)
        put_compared_samples(page, series);
    else if (leaks && leaks->sites.count)
        page__put_survivors(page, series, leaks);
    else
        put_samples(page, series, &event_log__of(report->log, series)->samples);
    // Collapsed text has one kind of event, so its page opens on that.
    if (report->options->compare && !report->sides[0].has_text && !report->sides[1].has_text)
        put_changes(page, series);
    if (report->log && series->waits)
        put_waits(page, &event_log__of(report->log, series)->waits);
    page__close(page, '}');
}

static void put_shares(struct page *page, struct timed_table *table)
{
    page__open_table(page, "shares", "group owner role name");
    array__each (key, &table->keys) {
        if (key->tag == SHARE_ACTIVITY)
            phrase_doing(&page->scratch, key->object);
        else if (key->object)
            phrase_name(&page->scratch, ((const struct symbol *)key->object)->text);
        page__integer(page, NULL, numbering__of(&page->groups, key->subject));
        page__integer(page, NULL, page__owner(page, key->thread, key->process));
        page__integer(page, NULL, (int64_t)key->tag);
        page__integer(page, NULL,
                      numbering__of(&page->names, dictionary__text(page->report->dict, buffer__text(&page->scratch))));
        page->scratch.size = 0;
    }
    page__close_table(page, table, COLUMN_TIME);
    page__flag(page, "seesRunning", holders__sees_running(&page->report->holders));
    page__flag(page, "seesBlocked", holders__sees_blocked(&page->report->holders));
}

static void put_groups(struct page *page)
{
    page__open(page, "groups", '[');
    array__each (entry, &page->groups.objects) {
        const struct wait_group *group = *entry;
        page__open(page, NULL, '{');
        phrase_frame(&page->scratch, group->site);
        page__scratch(page, "site");
        page__string(page, "reason", group->reason->method->name->text);
        page__flag(page, "isIdle", group->is_idle);
        page__flag(page, "isSampled", group->is_sampled);
        page__flag(page, "isLock", event_kind_has(group->slowest.kind, KIND_LOCK));
        page__flag(page, "isWoken", wait_group__is_woken(group));
        page__flag(page, "hasHolds", group->has_holds);
        page__close(page, '}');
    }
    page__close(page, ']');
}

void page__put_series(struct page *page)
{
    page__integer(page, "significantErrors", SIGNIFICANT_ERRORS);
    page__open(page, "series", '[');
    array__each (series, &page->report->series)
        put_one_series(page, *series);
    page__close(page, ']');
    if (page->report->log)
        put_shares(page, &page->report->log->shares);
    put_groups(page);
}
