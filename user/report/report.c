#include "report/report.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/buffer.h"
#include "base/text.h"
#include "report/alignment.h"
#include "report/ranking.h"

const unsigned report_format_flags[FORMAT_COUNT] = {
    [FORMAT_TEXT] = FORMAT_TABLES,
    [FORMAT_HTML] = FORMAT_TABLES | FORMAT_TIMELINE | FORMAT_THREADS,
    [FORMAT_COLLAPSED] = FORMAT_ONE_SERIES,
    [FORMAT_PPROF] = FORMAT_ONE_SERIES | FORMAT_THREADS | FORMAT_LABELS | FORMAT_ADDRESSES | FORMAT_BINARY,
    [FORMAT_OTLP] = FORMAT_OTLP_SAMPLES | FORMAT_THREADS | FORMAT_ADDRESSES | FORMAT_BINARY,
};

static void take_whole(void *context, const struct event *event);

struct report *report__new(struct report_options *options)
{
    struct report *report = report__new_in(options, dictionary__new(1));
    report->owns_dict = true;
    return report;
}

struct report *report__new_in(struct report_options *options, struct dictionary *dict)
{
    struct report *report = mem_new(struct report);
    const struct frame *marker = dictionary__marker(dict, "[no stack]");
    *report = (struct report){
        .options = options,
        .dict = dict,
        .naming = { .dict = dict,
                    .lines = options->lines,
                    .annotate = options->annotate,
                    .signatures = options->signatures,
                    .stable = options->compare,
                    .no_addresses = report_format_flags[options->format] & FORMAT_TABLES },
        .plain_naming.dict = dict,
        .leaks.dict = dict,
        .native.leaks.dict = dict,
        .holders.dict = dict,
        .long_waits.whole = { take_whole, report },
        .no_stack = dictionary__stack(dict, &marker, 1),
        .is_filtered = !filter__is_empty(&options->filter),
    };
    if (report__has(report, FORMAT_TIMELINE) && !options->compare) {
        report->log = report->holders.log = event_log__new(dict);
        report->requests.ended = (struct request_sink){ event_log__end_request, report->log };
    }
    return report;
}

void report__free(struct report *report)
{
    if (!report)
        return;
    array__each (series, &report->series)
        series__free(*series);
    array__free(&report->series);
    for (struct report_side *side = report->sides; side < report->sides + 2; side++) {
        array__each (name, &side->names)
            free(*name);
        array__free(&side->names);
        omissions__free(&side->omissions);
    }
    buffer__free(&report->alignment_note);
    event_log__free(report->log);
    leaks__free(&report->leaks);
    native_leaks__free(&report->native);
    memory_use__free(&report->memory);
    requests__free(&report->requests);
    otlp_samples__free(&report->otlp);
    holders__free(&report->holders);
    deadlocks__free(&report->deadlocks);
    long_waits__free(&report->long_waits);
    safepoint_totals__free(&report->safepoints);
    stops__free(&report->stops);
    thread_times__free(&report->thread_times);
    idleness__free(&report->idleness);
    frame_names__free(&report->naming);
    frame_names__free(&report->plain_naming);
    map__free(&report->processes);
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        map__free(&report->series_by_name[kind]);
        map__free(&report->details[kind]);
    }
    map__free(&report->idle_stacks);
    shown_threads__free(&report->shown_threads);
    if (report->owns_dict)
        dictionary__free(report->dict);
    free(report);
}

static struct series *find_series(struct report *report, enum event_kind kind, const struct symbol *name)
{
    kind = event_kind_reported_as(kind);
    struct series *series = map__get(&report->series_by_name[kind], (uintptr_t)name);
    if (series)
        return series;

    series = series__new(kind, name ? name->text : NULL);
    map__put(&report->series_by_name[kind], (uintptr_t)name, series);
    array__push(&report->series, series);
    return series;
}

static inline struct series *series_of(struct report *report, enum event_kind kind, const struct symbol *name)
{
    if (name)
        return find_series(report, kind, name);
    if (!report->unnamed_series[kind])
        report->unnamed_series[kind] = find_series(report, kind, NULL);
    return report->unnamed_series[kind];
}

static bool kept_others_waiting(const struct event *pin)
{
    return pin->pinned.waiting && pin->pinned.waiting != WAITING_UNKNOWN;
}

static bool is_unmounted(const struct event *event)
{
    return event->kind == EVENT_WALL && event->thread && event->thread->info.is_virtual && !event->thread->info.tid;
}

static const struct frame *describe_detail(const struct report *report, const struct event *event)
{
    struct dictionary *dict = report->dict;
    const char *tag = event_kinds[event->kind].tag;
    char *text;
    if (event->kind == EVENT_SAFEPOINT)
        text = mem_string(safepoint_part_name(event));
    else if (event->kind == EVENT_PINNED)
        text = mem_format("[pinned%s%s%s]", event->pinned.reason ? ": " : "",
                          event->pinned.reason ? event->pinned.reason->text : "",
                          kept_others_waiting(event) ? ", while others waited for a carrier" : "");
    else if (is_unmounted(event))
        text = mem_format("[unmounted: %s]", state_name(event->state));
    else if (event->state == THREAD_STOPPED)
        text = mem_string(FRAME_STOPPED);
    else if (event_kind_has(event->kind, KIND_SCHEDULER) && report->options->compare)
        return stable_scheduler_reason(dict, event);
    else if (event_kind_has(event->kind, KIND_SCHEDULER))
        return scheduler_reason(dict, "", event, event->wait.file ? event->wait.file->text : NULL);
    else if (tag && !event->type)
        text = mem_string(tag);
    else
        text = mem_format("%s%s%s", tag ? tag : "", tag ? " " : "", type_name(dict, event->type)->text);
    const struct frame *frame = dictionary__native_frame(dict, LIBRARY_DETAIL, text, FRAME_NATIVE);
    free(text);
    return frame;
}

static uint64_t id_of(const void *object)
{
    return object ? ((const struct entry *)object)->id : 0;
}

static const struct frame *detail_of(struct report *report, const struct event *event)
{
    bool is_wait = event_kinds[event->kind].class == EVENT_CLASS_WAIT;
    if (is_wait ? !event->time_ns : !event->type && !is_unmounted(event)) // collapsed text has neither
        return NULL;
    // Ids are dense, and memory ends long before 2^28 of them.
    uint64_t key = event_kind_has(event->kind, KIND_SCHEDULER)
                       ? (id_of(event->wait.call) << 28 | id_of(event->wait.file)) * THREAD_STATE_COUNT + event->state
                       : id_of(event->type);
    if (event->kind == EVENT_SAFEPOINT)
        key = event->safepoint.reach_ns > 0;
    else if (event->kind == EVENT_PINNED)
        key = id_of(event->pinned.reason) << 1 | kept_others_waiting(event);
    else if (is_unmounted(event))
        key = event->state;
    const struct frame *detail = map__get(&report->details[event->kind], key);
    if (!detail)
        map__put(&report->details[event->kind], key, detail = describe_detail(report, event));
    return detail;
}

static bool is_idle(struct report *report, const struct event *event, const struct stack *stack)
{
    if (!event_may_be_idle(event))
        return false;
    // The agent's threads, and weft's own in a recording of the host.
    const char *thread = event->thread ? event->thread->info.os_name->text : "";
    if (text_starts_with(thread, "weft ") || text_starts_with(thread, "weft-"))
        return true;
    uint64_t verdict = map__number(&report->idle_stacks, (uintptr_t)stack);
    if (!verdict)
        map__put_number(&report->idle_stacks, (uintptr_t)stack, verdict = 1 + stack_is_idle(stack));
    return verdict - 1;
}

static bool has_tables(const struct report *report)
{
    return report__has(report, FORMAT_TABLES) && !report->options->compare;
}

static struct wait_group *add_wait(struct report *report, struct series *series, const struct event *event,
                                   const struct bucket *bucket)
{
    if (!series->waits) {
        series->waits = mem_new(struct waits);
        series->waits->dict = report->dict;
    }
    struct wait_group *group = waits__add(series->waits, event, bucket->stack, bucket->detail, bucket->is_idle);
    if (event_kind_has(event->kind, KIND_LOCK) && event->lock.has_holds && !series__is_of_conditions(series))
        holders__add_wait(&report->holders, event, event_log__waiter(report->log, event, group, bucket->thread));
    return group;
}

static const struct stack *stack_of(const struct report *report, const struct event *event)
{
    return event->stack && event->stack->depth ? event->stack : report->no_stack;
}

static void note_program(struct report_side *side, const struct symbol *program)
{
    side->has_more_programs |= side->program && side->program != program;
    side->program = side->program ? side->program : program;
}

// `count` and `weight` are already multiplied by the series' scale.
static void add_to(struct report *report, struct series *series, const struct event *event, uint64_t count,
                   uint64_t weight)
{
    const struct stack *stack = stack_of(report, event);
    if (event->kind == EVENT_WALL && event->state == THREAD_STOPPED) // a wait has its reason as a detail instead
        stack = stack_of_stopped_thread(report->dict, stack);
    const struct report_options *options = report->options;
    bool keeps_threads = options->threads || report__has(report, FORMAT_THREADS);
    struct bucket bucket = {
        .stack = stack,
        .detail = detail_of(report, event),
        .thread = keeps_threads ? shown_threads__get(&report->shown_threads, report->dict, event->thread) : NULL,
        .labels = report__has(report, FORMAT_LABELS) ? event->context.labels : NULL,
        .is_idle = is_idle(report, event, stack),
        .may_be_idle = event_may_be_idle(event),
        .state = event->state,
        .slot = report->side,
        .count = count,
        .weight = weight,
    };
    if (report__has(report, FORMAT_OTLP_SAMPLES))
        otlp_samples__add(&report->otlp, series, &bucket, event);
    struct logged_place place = { series, .bucket = series__add(series, &bucket) };
    if (options->compare && event->process)
        note_program(&report->sides[report->side], event->process->info.name);
    if (!has_tables(report))
        return;

    if (event->thread && (!bucket.is_idle || options->idle))
        totals_add(&series->threads, shown_threads__get(&report->shown_threads, report->dict, event->thread),
                   series->unit == VALUE_SAMPLES ? bucket.count : bucket.weight);
    if (event->process)
        totals_add(&report->processes, event->process, 1);
    if (event_kinds[event->kind].class == EVENT_CLASS_WAIT && bucket.detail)
        place.group = add_wait(report, series, event, &bucket);
    event_log__add_sample(report->log, event, place, count, weight);
}

// A wait on a condition is not contention, so tables and OTLP keep it apart. Collapsed stacks and pprof have all parks
// together, unless -e asks for just those waits.
static const struct symbol *series_name(const struct report *report, const struct event *event)
{
    const char *conditions = event_kinds[EVENT_MONITOR].second_series, *wanted = report->options->kind;
    bool is_apart = event_is_condition_wait(event) && (report__has(report, FORMAT_TABLES | FORMAT_OTLP_SAMPLES) ||
                                                       (wanted && strcasecmp(wanted, conditions) == 0));
    return is_apart ? dictionary__text(report->dict, conditions) : event->name;
}

static void add_thread_time(struct report *report, const struct event *event, bool passes_filters)
{
    if (!report__has(report, FORMAT_TABLES) || !event_is_thread_time(event))
        return;
    const struct stack *stack = stack_of(report, event);
    const struct thread *thread = (passes_filters ? shown_threads__get : shown_threads__peek)(
        &report->shown_threads, report->dict, event->thread);
    thread_times__add(&report->thread_times, event, thread,
                      (struct thread_time){ stack, detail_of(report, event), .is_idle = is_idle(report, event, stack) },
                      passes_filters);
}

void report__add(struct report *report, const struct event *event)
{
    struct series *series = series_of(report, event->kind, series_name(report, event));
    if (event->kind == EVENT_SAFEPOINT) {
        safepoint_totals__add(&report->safepoints, event);
        stops__add(&report->stops, event);
    }
    add_to(report, series, event, event->count * series->scale, event->weight * series__weight_scale(series));
    add_thread_time(report, event, true);
}

void report__add_count(struct report *report, const struct event *event, long double count)
{
    struct series *series = series_of(report, event->kind, event->name);
    if (count != floorl(count))
        series__allow_fractions(series);
    uint64_t value = (uint64_t)fminl(roundl(count * series->scale), INT64_MAX);
    add_to(report, series, event, value, series->unit == VALUE_SAMPLES ? 0 : value);
}

void report__add_gap(struct report *report, const char *format, ...)
{
    char description[MAX_SYMBOL_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof(description), format, arguments);
    va_end(arguments);
    omissions__add_gap(&report->sides[report->side].omissions, report->dict, description);
}

static void add_bookkeeping(struct report *report, const struct event *event)
{
    if (event->process && !filter__wants_process(&report->options->filter, event->process))
        return;
    event_log__add_note(report->log, event);
    if (event_kinds[event->kind].class == EVENT_CLASS_META) {
        omissions__take(&report->sides[report->side].omissions, report->dict, event);
        if (event->kind == EVENT_SETTING)
            leaks__add_setting(&report->leaks, event);
        if (event->kind == EVENT_SETTING && report__has(report, FORMAT_OTLP_SAMPLES))
            otlp_samples__add_setting(&report->otlp, event);
    } else if (event->kind == EVENT_COLLECTION) {
        leaks__add_collection(&report->leaks, event->process);
        if (event->time_ns <= report->sides[report->side].end_ns) // a later one is for weft's final snapshot
            stops__add(&report->stops, event);
        report->pauses.count++;
        report->pauses.total_ns += event->duration_ns;
        report->pauses.longest_ns = MAX(report->pauses.longest_ns, event->duration_ns);
    } else if (event->kind == EVENT_MEMORY) {
        report->peak_rss = MAX(report->peak_rss, event->memory.rss);
        report->peak_heap = MAX(report->peak_heap, event->memory.heap_used);
        if (has_tables(report))
            memory_use__add(&report->memory, event);
    }
}

// A deadlock is shown whichever threads and frames the filters select.
static void note_deadlock(struct report *report, struct event wait)
{
    if (!report->is_filtered || (event__clip(&wait, report->period.from_ns, report->period.to_ns) &&
                                 filter__wants_process(&report->options->filter, wait.process)))
        deadlocks__take(&report->deadlocks, &wait);
}

static void take_whole(void *context, const struct event *event)
{
    struct report *report = context;
    struct event part;
    if (event_kind_has(event->kind, KIND_LOCK) && event->lock.deadlocked && has_tables(report))
        note_deadlock(report, *event);
    if (report->is_filtered) {
        part = *event;
        if (event__lasts_for_chunk(event))
            part.time_ns = MAX(part.time_ns, report->period.from_ns);
        bool is_sample = event_kind_has_stacks(event->kind) || (event->kind == EVENT_FREE && event->weight);
        bool in_time = event__clip(&part, report->period.from_ns, report->last_event_ns);
        if (!in_time || (is_sample && !filter__wants(&report->options->filter, &report->plain_naming, event,
                                                     detail_of(report, event)))) {
            report->filtered_out += is_sample;
            if (filter__wants_process(&report->options->filter, event->process))
                add_thread_time(report, event, false);
            if (in_time && event_kind_has(event->kind, KIND_LIVE_OBJECT))
                leaks__pass_over(&report->leaks, event, report->chunks);
            return;
        }
        event = &part;
    }

    bool may_have_request = has_tables(report) && event_context__is_set(&event->context);
    event_log__set_request(report->log,
                           may_have_request ? requests__add(&report->requests, report->dict, event) : NULL);
    if (event_kind_has(event->kind, KIND_NATIVE)) {
        native_leaks__add(&report->native, event, stack_of(report, event), report->chunks);
        if (event_kind_is_additive(event->kind))
            report__add(report, event);
    } else if (!event_kind_has_stacks(event->kind))
        add_bookkeeping(report, event);
    else if (event_kinds[event->kind].class == EVENT_CLASS_SNAPSHOT)
        leaks__add(&report->leaks, event, stack_of(report, event), report->chunks);
    else
        report__add(report, event);
}

void report__take(void *context, const struct event *event)
{
    struct report *report = context;
    if (event_context__has_trace(&event->context)) {
        report->has_trace_ids = true;
        report->has_wanted_id |= trace_filter__wants(&report->options->filter.ids, &event->context);
    }
    if (has_tables(report))
        requests__observe(&report->requests, event);
    // The holder of a lock matters even if the filters select only the threads that wait for it.
    if (has_tables(report) && event_kind_has(event->kind, KIND_SHOWS_HOLDER))
        holders__observe(&report->holders, event);
    if (event_kind_has(event->kind, KIND_SCHEDULER | KIND_LOCK))
        long_waits__take(&report->long_waits, event);
    else if (event->kind == EVENT_SAFEPOINT)
        safepoint_divide(report->dict, event, (struct event_sink){ take_whole, report });
    else
        take_whole(report, event);
}

// Adds the live objects of the final snapshots to their series, each at the time of its allocation.
static void add_survivors(struct report *report, const struct leaks *leaks, enum event_kind kind)
{
    array__each (heap, &leaks->heaps) {
        array__each (survivor, &(*heap)->survivors) {
            struct event event = { .kind = kind,
                                   .time_ns = (*heap)->snapshot_ns - survivor->age_ns,
                                   .process = (*heap)->process,
                                   .thread = survivor->thread,
                                   .context = survivor->context,
                                   .count = 1,
                                   .weight = survivor->bytes,
                                   .type = survivor->site->type,
                                   .stack = survivor->stack };
            report__add(report, &event);
        }
    }
    array__each (entry, &leaks->sites) {
        const struct leak_site *site = *entry;
        struct event event = { .kind = kind,
                               .time_ns = site->heap->last_ns,
                               .process = site->heap->process,
                               .count = site->samples,
                               .weight = site->bytes,
                               .type = site->type,
                               .stack = site->stack };
        if (!site->heap->survivors.count && site->samples)
            report__add(report, &event);
    }
}

static bool comes_last(const struct series *series)
{
    return series->name != event_kind_name(series->kind) && !series__is_of_conditions(series);
}

static int by_section_order(const void *one, const void *other)
{
    const struct series *a = *(struct series *const *)one, *b = *(struct series *const *)other;
    if (comes_last(a) != comes_last(b))
        return comes_last(a) - comes_last(b);
    int by_rank = (int)event_kinds[a->kind].rank - (int)event_kinds[b->kind].rank;
    if (!by_rank)
        by_rank = series__is_of_conditions(a) - series__is_of_conditions(b);
    return by_rank ? by_rank : strcmp(a->name, b->name);
}

// Collapsed stacks have the waits on conditions under `lock`, so a recording that is compared with them must too.
static void join_conditions_to_locks(struct report *report)
{
    const char *wanted = report->options->kind;
    for (size_t i = 0; i < report->series.count; i++) {
        struct series *conditions = report->series.items[i];
        if (!series__is_of_conditions(conditions) || (wanted && strcasecmp(wanted, conditions->name) == 0))
            continue;
        struct series *locks = series_of(report, EVENT_MONITOR, NULL);
        array__each (bucket, &conditions->buckets)
            series__add(locks, bucket);
        report->series.items[i] = report->series.items[--report->series.count];
        series__free(conditions);
        return;
    }
}

void report__end_side(struct report *report)
{
    long_waits__flush(&report->long_waits);
    holders__join(&report->holders);
    requests__finish(&report->requests, report->dict);
    event_log__end(report->log);
    bool of_whole_sites = !filter__divides_sites(&report->options->filter);
    leaks__judge(&report->leaks, of_whole_sites);
    add_survivors(report, &report->leaks, EVENT_LIVE);
    native_leaks__judge(&report->native, report->sides[report->side].start_ns, of_whole_sites);
    add_survivors(report, &report->native.leaks, EVENT_NATIVE_BLOCK);
    memory_use__judge(&report->memory);
    if (report->options->compare && report->side == 0) {
        leaks__free(&report->leaks);
        native_leaks__free(&report->native);
        report->side = 1;
        report->origin_ns = 0;
        return;
    }
    if (report->options->compare && (report->sides[0].has_text || report->sides[1].has_text))
        join_conditions_to_locks(report);
    idleness__infer(&report->idleness, &report->thread_times);
    array__each (series, &report->series)
        idleness__apply(&report->idleness, &report->thread_times, *series, report->options->idle);
    if (report->options->compare)
        align_sides(report);
    array__each (series, &report->series) {
        if ((*series)->waits)
            waits__finish((*series)->waits);
        series__settle_unit(*series);
    }
    if (report->series.count)
        qsort((void *)report->series.items, report->series.count, sizeof(*report->series.items), by_section_order);
}

char *report__kinds(const struct report *report, const struct series *except)
{
    struct buffer text = { 0 };
    array__each (series, &report->series) {
        if (*series != except)
            buffer__printf(&text, "%s%s", text.size ? ", " : "", (*series)->name);
    }
    return buffer__text(&text);
}

int report__choose(const struct report *report, const struct series **result, struct error *error)
{
    const char *kind = report->options->kind;
    array__each (series, &report->series) {
        if (!kind || series__is_called(*series, kind)) {
            *result = *series;
            return 0;
        }
    }
    const struct trace_filter *ids = &report->options->filter.ids;
    if (!report->series.count && report->filtered_out && !trace_filter__is_empty(ids) && !report->has_wanted_id)
        return error__set(error, ENODATA, "%s", trace_filter__advice(ids, report->has_trace_ids));
    if (!report->series.count && report->filtered_out)
        return error__set(error, ENODATA, "none of the %s events passes the filters; loosen them",
                          format_count(report->filtered_out).text);
    if (!report->series.count && report->sides[0].omissions.unread_stacks.count && !report->is_filtered)
        return error__set(error, ENODATA, "none of the events with stacks in %s is of a type that weft reads",
                          report->sides[0].names.items[0]);
    if (!report->series.count)
        return error__set(error, ENODATA, "%s has no samples%s", report->sides[0].names.items[0],
                          report->is_filtered ? " that pass the filters; loosen them"
                                              : "; record for longer, or while the target is busy");
    char *kinds = report__kinds(report, NULL);
    int err = error__set(error, ENODATA, "-e %s: there are no such events%s; choose among: %s", kind,
                         report->is_filtered ? " that pass the filters" : "", kinds);
    free(kinds);
    return err;
}
