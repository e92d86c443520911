// Writes the text report: an overview, and then a section of tables for each kind of event.
#include <string.h>
#include <sys/param.h>

#include "report/formats.h"
#include "report/phrases.h"
#include "report/pools.h"
#include "report/printer.h"
#include "report/ranking.h"
#include "report/requests_text.h"

#define DEFAULT_TOP 10
// A stack is shortened to this many of the innermost frames of each run of Java or other code, and to ALL_FRAMES in
// all.
#define JAVA_FRAMES 6
#define OTHER_FRAMES 3
#define ALL_FRAMES 14
#define OWN_FRAMES 2 // of the main class's package, however deep they lie

struct text {
    struct printer printer;
    struct report *report;
    struct buffer scratch;
    size_t top, few;

    // Of the section.
    const struct series *series;
    uint64_t total; // without the idle threads, unless they are shown
};

#define PRINT(...) printer__line(&text->printer, __VA_ARGS__)
#define LINE (&text->printer.line)

enum code { CODE_JAVA, CODE_NATIVE, CODE_JVM, CODE_KERNEL, CODE_OTHER, CODE_COUNT };

static enum code code_of(const struct frame *frame)
{
    enum frame_category category = frame_category(frame);
    return category <= CATEGORY_INTERPRETED ? CODE_JAVA
           : category <= CATEGORY_KERNEL    ? CODE_NATIVE + (category - CATEGORY_NATIVE)
                                            : CODE_OTHER;
}

static const char *code_suffix(const struct frame *frame)
{
    static const char *const suffixes[CODE_COUNT] = { "", "  [native]", "  [JVM]", "  [kernel]", "" };
    return suffixes[code_of(frame)];
}

static void print_heading(struct text *text, const char *heading)
{
    PRINT("%s", "");
    PRINT("  %s", heading);
}

static void print_title(struct text *text, uint64_t idle)
{
    const struct series *series = text->series;
    uint64_t recorded_ns = text->report->sides[0].recorded_ns;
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
    print_heading(text, at_call_site ? "   self   total  call site" : "   self   total  method");
    for (const struct method_total *method = methods.items;
         method < methods.items + MIN(methods.count, text->top) && method->self[0]; method++)
        PRINT("  %6.1f%% %6.1f%%  %s%s", percent(method->self[0], text->total), percent(method->total[0], text->total),
              method->name->text, code_suffix(method->frame));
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
                         void (*phrase)(struct buffer *, const void *))
{
    ranking ranked = rank(totals);
    if (ranked.count)
        print_heading(text, heading);
    for (size_t i = 0; i < MIN(ranked.count, text->few); i++) {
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
        if (bucket->detail)
            totals_add(&classes, bucket->detail, series__value(text->series, bucket));
    }
    map__each (slot, &text->series->threads) {
        const struct process *process = ((const struct thread *)(uintptr_t)slot->key)->info.process;
        if (process)
            totals_add(&processes, process, slot->number);
    }
    print_shares(text, text->series->kind == EVENT_WALL ? "  share  reason" : "  share  class", &classes,
                 phrase_detail);
    if (processes.count > 1)
        print_shares(text, "  share  process", &processes, phrase_owner);
    if (text->series->threads.count > 1)
        print_shares(text, "  share  thread", &text->series->threads, phrase_thread);
    map__free(&processes);
    map__free(&classes);
}

// Whether the frame's class is in or below the package of a recorded program's main class. Under a framework, the
// call site is often a library's, and these frames say on whose behalf it ran.
static bool is_in_main_package(const struct text *text, const struct frame *frame)
{
    const char *class = frame->method->type->name->text;
    map__each (slot, &text->report->processes) {
        const char *main = ((const struct process *)(uintptr_t)slot->key)->info.name->text, *end = strrchr(main, '.');
        size_t length = 0;
        while (end && main + length <= end && class[length] == (main[length] == '.' ? '/' : main[length]))
            length++;
        if (end && main + length > end && frame__is_java(frame))
            return true;
    }
    return false;
}

// Prints a shortened stack, whose first frame completes the current line. With `exact`, all frames have their line
// numbers.
static void print_stack(struct text *text, const struct stack *stack, int indent, bool exact)
{
    size_t shown = 0, skipped = 0, in_stretch = 0, own = 0, site = stack_call_site(stack);
    for (size_t i = 0; i < stack->depth; i++) {
        const struct frame *frame = stack->frames[i];
        in_stretch = i && code_of(frame) == code_of(stack->frames[i - 1]) ? in_stretch + 1 : 0;
        bool fits = shown < ALL_FRAMES && in_stretch < (code_of(frame) == CODE_JAVA ? JAVA_FRAMES : OTHER_FRAMES);
        // Below the Java frames is only how the thread was started.
        fits &= i <= site || frame__is_java(frame) || !frame__is_java(stack->frames[site]);
        bool is_own = own < OWN_FRAMES && is_in_main_package(text, frame);
        own += is_own;
        fits |= is_own;
        if (!fits && i != site && frame_category(frame) < CATEGORY_OWNER) {
            skipped++;
            continue;
        }
        if (skipped)
            PRINT("%*s... %zu more", indent, "", skipped);
        skipped = 0;
        buffer__printf(LINE, "%*s", shown++ ? indent : 0, "");
        if (exact)
            phrase_frame(LINE, frame);
        buffer__printf(LINE, "%s%s", exact ? "" : frame_names__of(&text->report->naming, frame)->text,
                       code_suffix(frame));
        size_t times = 1;
        for (; !exact && i + 1 < stack->depth && stack->frames[i + 1]->method == frame->method; i++)
            times++;
        if (times > 1)
            buffer__printf(LINE, "  (%zu times)", times);
        PRINT("%s", "");
    }
    if (skipped)
        PRINT("%*s... %zu more", indent, "", skipped);
}

static int by_value(const void *one, const void *other)
{
    const struct line *a = one, *b = other;
    return (a->value[0] < b->value[0]) - (a->value[0] > b->value[0]);
}

static void print_stacks(struct text *text, line_array *lines)
{
    qsort(lines->items, lines->count, sizeof(*lines->items), by_value);
    print_heading(text, "  share  stack, innermost first");
    for (size_t i = 0; i < MIN(lines->count, MAX(text->few * 3 / 5, 1)); i++) {
        buffer__printf(LINE, "  %6.1f%%  ", percent(lines->items[i].value[0], text->total));
        print_stack(text, lines->items[i].stack, 11, false);
    }
}

static void print_waits(struct text *text)
{
    if (event_kind_has(text->series->kind, KIND_SCHEDULER))
        PRINT("  Short waits are sampled, so the counts below are estimates.");
    if (series__is_of_conditions(text->series))
        PRINT("  These threads waited for something to happen, and not for a lock. That is not contention.");
    size_t shown = 0;
    array__each (entry, &text->series->waits->groups) {
        const struct wait_group *group = *entry;
        if ((group->is_idle && !text->report->options->idle) || shown == text->top)
            continue;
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
        phrase_wait_details(&text->scratch, text->report, group);
        printer__lines(&text->printer, 14, &text->scratch);
    }
}

static void print_suspect(struct text *text, const struct leaks *leaks, size_t number)
{
    const struct leak_site *site = leaks->sites.items[number - 1];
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
    print_stack(text, site->stack, 14, true);
}

static void print_suspects(struct text *text, const struct leaks *leaks)
{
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

static void print_overview(struct text *text)
{
    const struct report *report = text->report;
    phrase_side(LINE, &report->sides[0]);
    phrase_processes(LINE, report);
    PRINT("%s", "");
    deadlocks__describe(&report->deadlocks, &text->scratch, report->dict, report->origin_ns);
    phrase_omissions(&text->scratch, report, report->options->kind);
    phrase_notes(&text->scratch, report);
    printer__lines(&text->printer, 0, &text->scratch);
    if (!report->series.count && report->sides[0].omissions.unread_stacks.count)
        PRINT("None of its events with stacks is of a type that weft reads.");
    else if (!report->series.count && !report->sides[0].omissions.gaps.count)
        PRINT("There are no samples. Record for longer, or while the target is busy.");
}

void write_text(FILE *out, struct report *report, const struct series *chosen)
{
    size_t top = report->options->top ? report->options->top : DEFAULT_TOP;
    struct text text = { .printer.out = out, .report = report, .top = top, .few = (top + 1) / 2 };
    print_overview(&text);
    if (!report->options->kind)
        requests__print(&report->requests, &text.printer, report->options->top ? top : DEFAULT_REQUEST_ROWS);
    array__each (series, &report->series) {
        if (!report->options->kind || *series == chosen || series__is_called(*series, report->options->kind))
            print_section(&text, *series);
    }
    bool shows_memory = !report->options->kind || (chosen && event_kind_has(chosen->kind, KIND_NATIVE));
    for (size_t i = 0; shows_memory && i < MIN(report->memory.histories.count, MAX(text.few * 3 / 5, 1)); i++)
        memory_history__print(report->memory.histories.items[i], report->native.leaks.sites.count, &text.printer);
    printer__free(&text.printer);
    buffer__free(&text.scratch);
}
