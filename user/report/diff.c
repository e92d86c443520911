// Writes the text form of `weft diff`: the methods that grew and shrank most. Each side is measured in shares of its
// own total, so the recordings need not be equally long.
#include <math.h>

#include "report/formats.h"
#include "report/phrases.h"
#include "report/printer.h"
#include "report/ranking.h"

#define DEFAULT_TOP 10
#define MIN_CHANGE 0.05 // percentage points

struct comparison {
    struct printer *printer;
    const struct series *series;
    uint64_t totals[2], samples[2], weights[2];
    size_t top;
    bool by_self;
};

static const uint64_t *values_of(const struct comparison *comparison, const struct method_total *method)
{
    return comparison->by_self ? method->self : method->total;
}

static double change(const struct comparison *comparison, const struct method_total *method)
{
    const uint64_t *values = values_of(comparison, method);
    return percent(values[1], comparison->totals[1]) - percent(values[0], comparison->totals[0]);
}

static int by_change(const void *one, const void *other, void *comparison)
{
    double a = change(comparison, one), b = change(comparison, other);
    return (a < b) - (a > b);
}

// Whether sampling noise could explain the change, which is so if it is less than two standard errors.
static bool may_be_chance(const struct comparison *comparison, const struct method_total *method)
{
    double variance = 0;
    for (int side = 0; side < 2; side++) {
        double share = percent(values_of(comparison, method)[side], comparison->totals[side]) / 100;
        variance += share * (1 - share) / (double)comparison->samples[side];
    }
    return fabs(change(comparison, method)) / 100 < 2 * sqrt(variance);
}

static void print_changes(struct comparison *comparison, const method_array *methods, int direction)
{
    for (size_t i = 0; i < methods->count && i < comparison->top; i++) {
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
                      percent(values[0], comparison->totals[0]), percent(values[1], comparison->totals[1]),
                      method->name->text,
                      may_be_chance(comparison, method) ? "  (may be chance)"
                      : !values[0]                      ? "  (new)"
                      : !values[1]                      ? "  (gone)"
                                                        : "");
    }
}

static void print_title(const struct comparison *comparison, const struct report *report)
{
    const struct series *series = comparison->series;
    const uint64_t *totals = comparison->totals;
    printer__line(comparison->printer, "%s", "");
    buffer__printf(&comparison->printer->line, "== %s: %s before, %s after", series->title,
                   series__format(series, totals[0]).text, series__format(series, totals[1]).text);
    double before_ns = (double)report->sides[0].recorded_ns, after_ns = (double)report->sides[1].recorded_ns;
    if (comparison->weights[0] && before_ns && after_ns && event_kind_is_additive(series->kind))
        buffer__printf(&comparison->printer->line, "; %+.1f%% a second",
                       percent(comparison->weights[1], comparison->weights[0]) * before_ns / after_ns - 100);
    printer__line(comparison->printer, "%s", "");
}

static void print_section(struct comparison *comparison, struct report *report)
{
    const struct report_options *options = report->options;
    const struct series *series = comparison->series;
    array__each (bucket, &series->buckets) {
        if (bucket->is_idle && !options->idle)
            continue;
        comparison->totals[bucket->slot] += series__value(series, bucket);
        comparison->samples[bucket->slot] += bucket->count;
        comparison->weights[bucket->slot] += bucket->weight;
    }
    print_title(comparison, report);
    if (!comparison->totals[0] || !comparison->totals[1]) {
        printer__line(comparison->printer, "  There is nothing to compare.");
        return;
    }

    line_array lines = series__lines(
        series, &report->naming,
        (struct line_options){ .threads = options->threads, .idle = options->idle, .details = true, .compare = true });
    method_array methods = lines__methods(&lines, &report->naming, event_kind_has(series->kind, KIND_BLOCKED));
    bool differs = false;
    for (int pass = 0; pass < 2; pass++) {
        comparison->by_self = pass == 0;
        qsort_r(methods.items, methods.count, sizeof(*methods.items), by_change, comparison);
        print_changes(comparison, &methods, 1);
        print_changes(comparison, &methods, -1);
        array__each (method, &methods)
            differs |= fabs(change(comparison, method)) >= MIN_CHANGE;
    }
    if (!differs)
        printer__line(comparison->printer, "  No method's share changed.");
    array__free(&methods);
    array__free(&lines);
}

void write_diff_text(FILE *out, struct report *report, const struct series *chosen)
{
    struct printer printer = { .out = out };
    for (int side = 0; side < 2; side++) {
        buffer__printf(&printer.line, side ? "after:  " : "before: ");
        phrase_side(&printer.line, &report->sides[side]);
        printer__line(&printer, "%s", "");
    }
    struct buffer omissions = { 0 };
    phrase_omissions(&omissions, report, report->options->kind);
    printer__lines(&printer, 0, &omissions);
    buffer__free(&omissions);
    printer__line(&printer, "A change is in points: a method's share of the total after, less its share before.");
    size_t top = report->options->top ? report->options->top : DEFAULT_TOP;
    array__each (series, &report->series) {
        if (!report->options->kind || *series == chosen)
            print_section(&(struct comparison){ .printer = &printer, .series = *series, .top = top }, report);
    }
    printer__free(&printer);
}
