// Writes the text form of `weft diff`: first the significant changes of all kinds of event, and then, for each kind,
// the methods that grew and shrank most. Each side is measured in shares of its own total, so the recordings need not
// be equally long.
#include <math.h>

#include "report/changes.h"
#include "report/formats.h"
#include "report/phrases.h"
#include "report/printer.h"
#include "report/ranking.h"

#define DEFAULT_TOP 10
#define MIN_CHANGE 0.05 // percentage points

// Of one series.
struct comparison {
    struct printer *printer;
    struct report *report;
    const struct series *series;
    struct baseline baseline;
    line_array lines;
    bool by_self;
};

static bool has_both_sides(const struct comparison *comparison)
{
    return comparison->baseline.totals[0] && comparison->baseline.totals[1];
}

static bool can_be_judged(const struct comparison *comparison)
{
    return comparison->baseline.samples[0] > 0 && comparison->baseline.samples[1] > 0;
}

// How much of the series' weight a value stands for in each nanosecond of its side, or NAN if that is unknown. A share
// also changes when all else does, and a rate does not.
static double rate_of(const struct comparison *comparison, const uint64_t values[2], int side)
{
    const struct baseline *baseline = &comparison->baseline;
    double recorded_ns = (double)comparison->report->sides[side].recorded_ns;
    if (!recorded_ns || !baseline->weights[side] || !event_kind_is_additive(comparison->series->kind))
        return NAN;
    return percent(values[side], baseline->totals[side]) / 100 * (double)baseline->weights[side] / recorded_ns;
}

static double ratio_per_second(const struct comparison *comparison, const uint64_t values[2])
{
    double before = rate_of(comparison, values, 0);
    return before > 0 ? rate_of(comparison, values, 1) / before : NAN;
}

// By rates if they are known, so that a method whose share only gave way to another's comes after that one.
static int by_size_of_change(const void *one, const void *other, void *context)
{
    const struct comparison *comparison = context;
    const uint64_t *values[2] = { ((const struct change *)one)->values, ((const struct change *)other)->values };
    double sizes[2];
    for (int i = 0; i < 2; i++) {
        sizes[i] = fabs(rate_of(comparison, values[i], 1) - rate_of(comparison, values[i], 0));
        sizes[i] = isnan(sizes[i]) ? baseline__change(&comparison->baseline, values[i]) : sizes[i];
    }
    return (sizes[0] < sizes[1]) - (sizes[0] > sizes[1]);
}

static void print_leading_change(const struct comparison *comparison, const struct change *change)
{
    const struct baseline *baseline = &comparison->baseline;
    struct buffer *line = &comparison->printer->line;
    buffer__printf(line, "  %-10s %+7.1f %6.1f%% %6.1f%% ", comparison->series->name,
                   baseline__change(baseline, change->values), percent(change->values[0], baseline->totals[0]),
                   percent(change->values[1], baseline->totals[1]));
    double ratio = ratio_per_second(comparison, change->values);
    if (!change->values[0] || !change->values[1] || isnan(ratio))
        buffer__printf(line, "%9s", !change->values[0] ? "new" : !change->values[1] ? "gone" : "");
    else
        buffer__printf(line, "%+8.0f%%", 100 * ratio - 100);
    printer__line(comparison->printer, "  %s%s%s", change->name->text, change->callee ? ", mostly in " : "",
                  change->callee ? change->callee->text : "");
}

// Returns how many rows there are now.
static size_t print_leading_changes(struct comparison *comparison, size_t rows)
{
    if (!has_both_sides(comparison))
        return rows;
    size_t top = comparison->report->options->top;
    change_array changes = leading_changes(&comparison->lines, &comparison->report->naming, &comparison->baseline,
                                           top ? top : LEADING_CHANGES);
    qsort_r(changes.items, changes.count, sizeof(*changes.items), by_size_of_change, comparison);
    array__each (change, &changes) {
        if (!rows++)
            printer__line(comparison->printer, "  kind        change  before   after  a second  method");
        print_leading_change(comparison, change);
    }
    array__free(&changes);
    return rows;
}

static const uint64_t *values_of(const struct comparison *comparison, const struct method_total *method)
{
    return comparison->by_self ? method->self : method->total;
}

static double change(const struct comparison *comparison, const struct method_total *method)
{
    return baseline__change(&comparison->baseline, values_of(comparison, method));
}

static int by_change(const void *one, const void *other, void *comparison)
{
    double a = change(comparison, one), b = change(comparison, other);
    return (a < b) - (a > b);
}

static const char *remark(const struct comparison *comparison, const uint64_t values[2])
{
    if (can_be_judged(comparison) && !baseline__is_significant(&comparison->baseline, values))
        return "  (may be chance)";
    return !values[0] ? "  (new)" : !values[1] ? "  (gone)" : "";
}

static void print_changes(const struct comparison *comparison, const method_array *methods, int direction)
{
    const uint64_t *totals = comparison->baseline.totals;
    size_t top = comparison->report->options->top ? comparison->report->options->top : DEFAULT_TOP;
    for (size_t i = 0; i < methods->count && i < top; i++) {
        const struct method_total *method = &methods->items[direction > 0 ? i : methods->count - 1 - i];
        const uint64_t *values = values_of(comparison, method);
        if (change(comparison, method) * direction < MIN_CHANGE)
            break;
        if (i == 0) {
            printer__line(comparison->printer, "%s", "");
            printer__line(comparison->printer, "   change  before   after  %s, %s", direction > 0 ? "grew" : "shrank",
                          comparison->by_self ? "by itself" : "with what it calls");
        }
        printer__line(comparison->printer, "  %+7.1f %6.1f%% %6.1f%%  %s%s", change(comparison, method),
                      percent(values[0], totals[0]), percent(values[1], totals[1]), method->name->text,
                      remark(comparison, values));
    }
}

static void print_title(const struct comparison *comparison)
{
    const struct series *series = comparison->series;
    const uint64_t *totals = comparison->baseline.totals;
    uint64_t with_idle[2] = { 0 };
    array__each (bucket, &series->buckets)
        with_idle[bucket->slot] += series__value(series, bucket);
    printer__line(comparison->printer, "%s", "");
    buffer__printf(&comparison->printer->line, "== %s: %s before, %s after", series->title,
                   series__format(series, with_idle[0]).text, series__format(series, with_idle[1]).text);
    if (with_idle[0] != totals[0] || with_idle[1] != totals[1]) {
        printer__line(comparison->printer, "%s", "");
        buffer__printf(&comparison->printer->line, "  Without idle threads, which --idle shows: %s before, %s after",
                       series__format(series, totals[0]).text, series__format(series, totals[1]).text);
    }
    double ratio = ratio_per_second(comparison, totals);
    if (!isnan(ratio))
        buffer__printf(&comparison->printer->line, "; %+.1f%% a second", 100 * ratio - 100);
    printer__line(comparison->printer, "%s", "");
}

static void print_section(struct comparison *comparison)
{
    print_title(comparison);
    if (!has_both_sides(comparison)) {
        printer__line(comparison->printer, "  There is nothing to compare.");
        return;
    }
    method_array methods = lines__methods(&comparison->lines, &comparison->report->naming,
                                          event_kind_has(comparison->series->kind, KIND_BLOCKED));
    bool differs = false;
    for (int pass = 0; pass < 2; pass++) {
        comparison->by_self = pass == 1;
        qsort_r(methods.items, methods.count, sizeof(*methods.items), by_change, comparison);
        print_changes(comparison, &methods, 1);
        print_changes(comparison, &methods, -1);
        array__each (method, &methods)
            differs |= fabs(change(comparison, method)) >= MIN_CHANGE;
    }
    if (!differs)
        printer__line(comparison->printer, "  No method's share changed.");
    array__free(&methods);
}

static void print_head(struct printer *printer, const struct report *report)
{
    for (int side = 0; side < 2; side++) {
        buffer__printf(&printer->line, side ? "after:  " : "before: ");
        phrase_side(&printer->line, &report->sides[side]);
        printer__line(printer, "%s", "");
    }
    struct buffer omissions = { 0 };
    phrase_omissions(&omissions, report, report->options->kind);
    printer__lines(printer, 0, &omissions);
    buffer__free(&omissions);
    printer__line(printer, "A change is in points: a method's share of the total after, less its share before.");
}

// Shares say nothing of a kind that only one side has, or whose total has changed as a whole.
static void print_total(const struct comparison *comparison)
{
    const struct series *series = comparison->series;
    const uint64_t *totals = comparison->baseline.totals;
    double ratio = ratio_per_second(comparison, totals);
    struct buffer *line = &comparison->printer->line;
    if (!totals[0] && !totals[1])
        return;
    buffer__printf(line, "%s%s ", line->size ? ", " : "  In all: ", series->name);
    if (!has_both_sides(comparison))
        buffer__printf(line, "only %s", totals[0] ? "before" : "after");
    else if (isnan(ratio))
        buffer__printf(line, "%+.0f%%", percent(totals[1], totals[0]) - 100);
    else
        buffer__printf(line, "%+.0f%% a second", 100 * ratio - 100);
}

void write_diff_text(FILE *out, struct report *report, const struct series *chosen)
{
    const struct report_options *options = report->options;
    struct printer printer = { .out = out };
    struct line_options shown = {
        .threads = options->threads, .idle = options->idle, .details = true, .compare = true
    };
    ARRAY(struct comparison) comparisons = { 0 };
    array__each (series, &report->series) {
        if (!options->kind || *series == chosen || series__is_called(*series, options->kind))
            array__push(&comparisons, (struct comparison){ &printer, report, *series, baseline_of(report, *series),
                                                           .lines = series__lines(*series, &report->naming, shown) });
    }

    print_head(&printer, report);
    printer__line(&printer, "%s", "");
    printer__line(&printer, "== Significant changes, with what each method calls");
    size_t rows = 0, judged = 0;
    array__each (comparison, &comparisons) {
        rows = print_leading_changes(comparison, rows);
        judged += can_be_judged(comparison);
        if (has_both_sides(comparison) && !can_be_judged(comparison))
            printer__line(&printer, "  Unknown for %s: collapsed text does not say how many samples it has.",
                          comparison->series->name);
    }
    if (!rows && judged)
        printer__line(&printer, "  None: no share moved by %g point or more and by more than sampling noise.",
                      MIN_LEADING_CHANGE);
    array__each (comparison, &comparisons)
        print_total(comparison);
    if (printer.line.size)
        printer__line(&printer, "%s", ".");

    array__each (comparison, &comparisons) {
        print_section(comparison);
        array__free(&comparison->lines);
    }
    array__free(&comparisons);
    printer__free(&printer);
}
