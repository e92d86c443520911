// Writes the text report: the findings, the thread pools, and then a section of tables for each kind of event. Without
// -e and --top, the rows that matter least are left out until it fits MAX_LINES.
#include <string.h>
#include <sys/param.h>

#include "report/formats.h"
#include "report/phrases.h"
#include "report/pools.h"
#include "report/printer.h"
#include "report/ranking.h"
#include "report/requests_text.h"
#include "report/short_stacks.h"
#include "report/text_summary.h"

#define DEFAULT_TOP 10
#define MAX_LINES 100
#define FIRST_SCREEN 25  // lines, which must hold the findings
#define MAX_EARLY_GAPS 4 // lines on what the recording lacks; more come after the findings
#define MAX_DEADLOCK_LINES 40
#define MIN_STACK_PERCENT 0.1

// The priority of a table's first row in the line budget. That of each further row is higher, so it goes sooner.
enum priority {
    PRIORITY_TITLE,
    PRIORITY_ROW,
    PRIORITY_WAIT_DETAILS = 3,
    PRIORITY_CLASS = 4,
    PRIORITY_MEMORY = 5,
    PRIORITY_STACK = 6,
    PRIORITY_THREAD = 12,
};

struct text {
    struct printer printer;
    struct line_budget budget;
    struct report *report;
    struct buffer scratch;
    size_t top, few;

    // Of the section.
    const struct series *series;
    uint64_t total; // without the idle threads, unless they are shown
};

#define PRINT(...) printer__line(&text->printer, __VA_ARGS__)
#define LINE (&text->printer.line)

#define BLOCK(priority) line_budget__block(&text->budget, priority)

static void print_heading(struct text *text, const char *heading)
{
    PRINT("%s", "");
    PRINT("  %s", heading);
}

static void print_title(struct text *text, uint64_t idle)
{
    const struct series *series = text->series;
    uint64_t recorded_ns = text->report->sides[0].recorded_ns;
    BLOCK(PRIORITY_TITLE);
    PRINT("%s", "");
    buffer__printf(LINE, "== %s: %s", series->title, series__format(series, text->total + idle).text);
    if (series->unit == VALUE_SAMPLES && series->weight)
        buffer__printf(LINE, ", %s", format_time(series->weight).text);
    else if (series->unit != VALUE_SAMPLES && recorded_ns)
        buffer__printf(LINE, " in %s %s%s", format_count(series->count / series->scale).text,
                       series->kind == EVENT_SAFEPOINT                       ? "stop"
                       : event_kinds[series->kind].class == EVENT_CLASS_WAIT ? "recorded wait"
                                                                             : "sample",
                       series->count == 1 ? "" : "s");
    if (event_kind_has(series->kind, KIND_ON_CPU) && series->unit == VALUE_SAMPLES && series->weight && recorded_ns)
        buffer__printf(LINE, ", %.2f cores", (double)series->weight / (double)recorded_ns);
    if (event_kinds[series->kind].unit == VALUE_BYTES && event_kind_is_additive(series->kind) && recorded_ns)
        buffer__printf(LINE, ", %s/s",
                       format_size((uint64_t)MIN((double)series->weight * SECOND / (double)recorded_ns, 1e18)).text);
    PRINT("%s", "");
    if (idle)
        PRINT("  Idle threads are folded away: %s (--idle shows them). Shares are of the rest.",
              series__format(series, idle).text);
}

// A stack with this marker is complete, but was taken a little after its sample.
static bool is_only_biased(const struct frame *marker)
{
    return strcmp(marker->method->name->text, "[safepoint-biased]") == 0;
}

static void print_split(struct text *text, const line_array *lines)
{
    static const char *const names[CODE_COUNT] = { "Java", "native", "JVM", "kernel", "unknown" };
    uint64_t split[CODE_COUNT] = { 0 }, incomplete = 0;
    array__each (line, lines) {
        const struct stack *stack = line->stack;
        split[code_of(stack->frames[0])] += line->value[0];
        size_t i = 0;
        while (i < stack->depth && (!frame__is_marker(stack->frames[i]) || is_only_biased(stack->frames[i])))
            i++;
        incomplete += i < stack->depth ? line->value[0] : 0;
    }
    for (int code = 0; code < CODE_COUNT; code++) {
        if (code != CODE_OTHER || split[code])
            buffer__printf(LINE, "  %s %.1f%% ", names[code], percent(split[code], text->total));
    }
    LINE->size--;
    if (incomplete)
        buffer__printf(LINE, "   (incomplete stacks: %.1f%%)", percent(incomplete, text->total));
    PRINT("%s", "");
}

static int by_self(const void *one, const void *other)
{
    const struct method_total *a = one, *b = other;
    if (a->self[0] != b->self[0])
        return a->self[0] < b->self[0] ? 1 : -1;
    return (a->total[0] < b->total[0]) - (a->total[0] > b->total[0]);
}

static void print_methods(struct text *text, const line_array *lines)
{
    // Every sleeping thread is in the scheduler, and every hit of a tracepoint at that point, which says nothing.
    bool at_call_site = event_kind_has(text->series->kind, KIND_BY_CALL_SITE);
    method_array methods = lines__methods(lines, &text->report->naming, at_call_site);
    qsort(methods.items, methods.count, sizeof(*methods.items), by_self);
    for (size_t i = 0; i < MIN(methods.count, text->top) && methods.items[i].self[0]; i++) {
        const struct method_total *method = &methods.items[i];
        BLOCK(PRIORITY_ROW + (i + 1) * 2 / 3);
        if (!i)
            print_heading(text, at_call_site ? "   self   total  call site" : "   self   total  method");
        PRINT("  %6.1f%% %6.1f%%  %s%s", percent(method->self[0], text->total), percent(method->total[0], text->total),
              method->name->text, code_suffix(method->frame));
    }
    array__free(&methods);
}

static void phrase_thread(struct buffer *out, const void *thread)
{
    buffer__printf(out, "%s (%s)", thread_name(thread), thread_number(thread).text);
}

static void phrase_owner(struct buffer *out, const void *process)
{
    phrase_process(out, process);
}

static void phrase_detail(struct buffer *out, const void *frame)
{
    phrase_frame(out, frame);
}

static void print_shares(struct text *text, const char *heading, const struct map *totals,
                         void (*phrase)(struct buffer *, const void *), enum priority priority)
{
    ranking ranked = rank(totals);
    for (size_t i = 0; i < MIN(ranked.count, text->few); i++) {
        BLOCK(priority + i);
        if (!i)
            print_heading(text, heading);
        buffer__printf(LINE, "  %6.1f%%  ", percent(ranked.items[i].total, text->total));
        phrase(LINE, ranked.items[i].object);
        PRINT("%s", "");
    }
    array__free(&ranked);
}

static void print_owners(struct text *text)
{
    struct map processes = { 0 }, classes = { 0 };
    array__each (bucket, &text->series->buckets) {
        if (bucket->detail && (!bucket->is_idle || text->report->options->idle))
            totals_add(&classes, bucket->detail, series__value(text->series, bucket));
    }
    map__each (slot, &text->series->threads) {
        const struct process *process = ((const struct thread *)(uintptr_t)slot->key)->info.process;
        if (process)
            totals_add(&processes, process, slot->number);
    }
    print_shares(text, text->series->kind == EVENT_WALL ? "  share  reason" : "  share  class", &classes, phrase_detail,
                 PRIORITY_CLASS);
    if (processes.count > 1)
        print_shares(text, "  share  process", &processes, phrase_owner, PRIORITY_ROW);
    if (text->series->threads.count > 1)
        print_shares(text, "  share  thread", &text->series->threads, phrase_thread, PRIORITY_THREAD);
    map__free(&processes);
    map__free(&classes);
}

static void print_stacks(struct text *text, const line_array *all)
{
    line_array lines =
        lines__without_glue(all, &text->report->naming, !event_kind_has(text->series->kind, KIND_BLOCKED));
    for (size_t i = 0; i < MIN(lines.count, MAX(text->few * 3 / 5, 1)); i++) {
        if (i && !text->report->options->top && percent(lines.items[i].value[0], text->total) < MIN_STACK_PERCENT)
            break;
        BLOCK(PRIORITY_STACK + 4 * i);
        if (!i)
            print_heading(text, "  share  stack, innermost first");
        buffer__printf(LINE, "  %6.1f%%  ", percent(lines.items[i].value[0], text->total));
        print_short_stack(&text->printer, text->report, lines.items[i].stack, 11, false);
    }
    array__free(&lines);
}

static void print_waits(struct text *text)
{
    BLOCK(PRIORITY_ROW);
    if (event_kind_has(text->series->kind, KIND_SCHEDULER))
        PRINT("  Short waits are sampled, so the counts below are estimates.");
    if (series__is_of_conditions(text->series))
        PRINT("  These threads waited for something to happen, and not for a lock. That is not contention.");
    size_t shown = 0;
    array__each (entry, &text->series->waits->groups) {
        const struct wait_group *group = *entry;
        if ((group->is_idle && !text->report->options->idle) || shown == text->top)
            continue;
        BLOCK(PRIORITY_ROW + shown);
        if (!shown++)
            print_heading(text, "    total    count       p50       p99   slowest  call site and reason");
        if (group->is_sampled)
            buffer__printf(LINE, "  %9s %8s %9s %9s %9s  ", format_time(group->total_ns).text, "-", "-", "-", "-");
        else
            buffer__printf(LINE, "  %9s %8s %9s %9s %9s  ", format_time(group->total_ns).text,
                           format_count((uint64_t)MIN(group->count + 0.5, 1e18)).text,
                           format_time(wait_group__percentile(group, 0.5)).text,
                           format_time(wait_group__percentile(group, 0.99)).text,
                           format_time(group->slowest.duration_ns).text);
        phrase_frame(LINE, group->site);
        PRINT("  %s", group->reason->method->name->text);
        BLOCK(PRIORITY_WAIT_DETAILS + 2 * (shown - 1));
        phrase_wait_details(&text->scratch, text->report, group);
        printer__lines(&text->printer, 14, &text->scratch);
    }
}

static void print_suspect(struct text *text, const struct leaks *leaks, size_t number)
{
    const struct leak_site *site = leaks->sites.items[number - 1];
    // A site that does not grow is no suspect.
    unsigned priority = (site->trend == TREND_GROWING ? PRIORITY_ROW : PRIORITY_STACK) + 3 * (number - 1);
    if (number > 1) // the first is in the heading's block
        BLOCK(priority);
    PRINT("%s", "");
    buffer__printf(LINE, "  %zu. %s: ", number, trend_name(site->trend));
    phrase_site_title(LINE, text->report->dict, site);
    buffer__printf(LINE, ", ");
    phrase_retained(LINE, site);
    buffer__printf(LINE, " (");
    phrase_confidence(LINE, site);
    buffer__printf(LINE, ")%s", site->heap->snapshots > 1 && site->trend != TREND_STEADY ? ", " : "");
    phrase_growth(LINE, site);
    PRINT("%s", "");
    if (leaks->heaps.count > 1 && site->heap->process) {
        buffer__printf(LINE, "     in       ");
        phrase_process(LINE, site->heap->process);
        PRINT("%s", "");
    }
    buffer__printf(LINE, "     age      ");
    phrase_age(LINE, site);
    PRINT("%s", "");
    phrase_holder(&text->scratch, site);
    if (text->scratch.size)
        PRINT("     %s  %s", site->heap->is_native ? "note   " : "held by", buffer__text(&text->scratch));
    text->scratch.size = 0;
    if (site->heap->is_native && pool_of_frame(site->stack->frames[0]))
        return;
    phrase_difference(&text->scratch, leaks, number - 1);
    if (text->scratch.size)
        PRINT("     differs  %s", buffer__text(&text->scratch));
    text->scratch.size = 0;
    buffer__printf(LINE, "     made at  ");
    print_short_stack(&text->printer, text->report, site->stack, 14, true);
}

static void print_suspects(struct text *text, const struct leaks *leaks)
{
    BLOCK(leaks->sites.items[0]->trend == TREND_GROWING ? PRIORITY_ROW : PRIORITY_STACK);
    print_heading(text, "Leak suspects, by growth and then by what they retain");
    phrase_leak_notes(&text->scratch, text->report, leaks);
    printer__lines(&text->printer, 2, &text->scratch);
    // A JVM always has a few samples of its own native memory outstanding, which would only distract.
    for (size_t i = 0; i < MIN(leaks->sites.count, text->few) && leaks->sites.items[i]->samples; i++) {
        const struct leak_site *site = leaks->sites.items[i];
        if (site->heap->is_native && site->trend != TREND_GROWING && site->bytes < text->total / 50 && i > 0 &&
            !text->report->options->top)
            break;
        print_suspect(text, leaks, i + 1);
    }
}

static void print_section(struct text *text, const struct series *series)
{
    const struct report_options *options = text->report->options;
    uint64_t idle = 0;
    text->series = series;
    text->total = 0;
    array__each (bucket, &series->buckets)
        *(bucket->is_idle && !options->idle ? &idle : &text->total) += series__value(series, bucket);
    print_title(text, idle);
    if (!text->total)
        return;
    const struct leaks *leaks = report__leaks(text->report, series);
    if (leaks && leaks->sites.count) {
        print_suspects(text, leaks);
        return;
    }

    line_array lines = series__lines(series, &text->report->naming,
                                     (struct line_options){ .threads = options->threads, .idle = options->idle });
    if (series->waits) {
        print_waits(text);
    } else {
        if (event_kind_has(series->kind, KIND_ON_CPU))
            print_split(text, &lines);
        print_methods(text, &lines);
        print_owners(text);
    }
    if (lines.count)
        print_stacks(text, &lines);
    array__free(&lines);
}

static size_t count_lines(struct buffer *text)
{
    size_t count = 0;
    for (const char *at = buffer__text(text); (at = strchr(at, '\n')); at++)
        count++;
    return count;
}

static void print_deadlocks(struct text *text, bool is_limited)
{
    const struct report *report = text->report;
    deadlocks__describe(&report->deadlocks, &text->scratch, report->dict, report->origin_ns);
    size_t count = count_lines(&text->scratch);
    if (is_limited && count > MAX_DEADLOCK_LINES) {
        const char *start = buffer__text(&text->scratch), *end = start;
        for (int i = 0; i < MAX_DEADLOCK_LINES; i++)
            end = strchr(end, '\n') + 1;
        text->scratch.size = end - start;
        buffer__printf(&text->scratch, "... %zu more lines, which -e lock shows\n", count - MAX_DEADLOCK_LINES);
    }
    printer__lines(&text->printer, 0, &text->scratch);
}

static void print_overview(struct text *text, bool is_limited)
{
    struct report *report = text->report;
    phrase_side(LINE, &report->sides[0]);
    phrase_processes(LINE, report);
    PRINT("%s", "");
    struct diagnosis diagnosis = report->options->kind ? (struct diagnosis){ 0 } : diagnose(report);
    struct buffer gaps = { 0 };
    phrase_omissions(&gaps, report, report->options->kind);
    size_t early_lines = count_lines(&gaps);
    if (early_lines <= MAX_EARLY_GAPS || !diagnosis.findings.count)
        printer__lines(&text->printer, 0, &gaps);
    else
        early_lines = 0;
    if (!report->series.count && report->sides[0].omissions.unread_stacks.count)
        PRINT("None of its events with stacks is of a type that weft reads.");
    else if (!report->series.count && !report->sides[0].omissions.gaps.count)
        PRINT("There are no samples. Record for longer, or while the target is busy.");

    bool has_verdict = diagnosis.findings.count || (diagnosis.summary && report->series.count);
    if (has_verdict) {
        PRINT("%s", "");
        print_findings(&text->printer, &diagnosis,
                       is_limited ? FIRST_SCREEN - 2 - MIN(early_lines, MAX_EARLY_GAPS) : SIZE_MAX);
    }
    BLOCK(PRIORITY_TITLE);
    phrase_notes(&gaps, report);
    if (has_verdict && (gaps.size || report->deadlocks.waits.count))
        PRINT("%s", "");
    printer__lines(&text->printer, 0, &gaps);
    BLOCK(PRIORITY_ROW);
    print_deadlocks(text, is_limited);
    buffer__free(&gaps);
    diagnosis__free(&diagnosis);
}

void write_text(FILE *out, struct report *report, const struct series *chosen)
{
    const struct report_options *options = report->options;
    size_t top = options->top ? options->top : DEFAULT_TOP;
    bool is_limited = !options->kind && !options->top;
    struct text *text = &(struct text){ .report = report, .top = top, .few = (top + 1) / 2 };
    line_budget__open(&text->budget);
    text->printer.out = text->budget.out;
    print_overview(text, is_limited);
    if (!options->kind && filter__keeps_whole_threads(&options->filter))
        print_pools(&text->printer, &text->budget, report, top);
    BLOCK(PRIORITY_ROW);
    if (!options->kind)
        requests__print(&report->requests, &text->printer, options->top ? top : DEFAULT_REQUEST_ROWS);
    array__each (series, &report->series) {
        if (!options->kind || *series == chosen || series__is_called(*series, options->kind))
            print_section(text, *series);
    }
    bool shows_memory = !options->kind || (chosen && event_kind_has(chosen->kind, KIND_NATIVE));
    for (size_t i = 0; shows_memory && i < MIN(report->memory.histories.count, MAX(text->few * 3 / 5, 1)); i++) {
        BLOCK(PRIORITY_MEMORY + 4 * i);
        memory_history__print(report->memory.histories.items[i], report->native.leaks.sites.count, &text->printer);
    }

    bool is_cut = line_budget__close(&text->budget, out, is_limited ? MAX_LINES - 2 : SIZE_MAX);
    text->printer.out = out;
    if (is_cut) {
        char *kinds = report__kinds(report, NULL);
        PRINT("%s", "");
        PRINT("Rows and stacks are left out. -e KIND shows more of one kind (%s), and --top 10 of all.", kinds);
        free(kinds);
    }
    printer__free(&text->printer);
    buffer__free(&text->scratch);
}
