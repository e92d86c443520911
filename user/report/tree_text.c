#include "report/tree_text.h"

#include "report/call_tree.h"
#include "report/method_pattern.h"
#include "report/phrases.h"
#include "report/printer.h"
#include "report/ranking.h"

#define DEFAULT_GROUPS 20
#define MAX_SUGGESTIONS 3

struct tree_text {
    struct printer printer;
    struct report *report;
    const struct series *series;
    line_array lines;
    uint64_t total;
};

struct method_search {
    struct method_pattern *pattern;
    struct map similar; // the symbol of a name -> the number of buckets that have it
    bool is_in_idle;
};

static bool has_method(struct report *report, const struct series *series, struct method_search *search)
{
    struct line_options options = { .threads = report->options->threads, .details = true };
    array__each (bucket, &series->buckets) {
        const struct stack *stack = bucket__stack(bucket, report->dict, options);
        bool is_shown = !bucket->is_idle || report->options->idle;
        for (size_t i = 0; i < stack->depth && series__value(series, bucket); i++) {
            bool matches = method_pattern__matches(search->pattern, stack->frames[i]);
            if (matches && is_shown)
                return true;
            search->is_in_idle |= matches;
            if (is_shown)
                totals_add(&search->similar, stack->frames[i], 1);
        }
    }
    return false;
}

static void suggest(struct report *report, const struct method_search *search, struct buffer *out)
{
    ranking frames = rank(&search->similar);
    struct map names = { 0 };
    enum resemblance closest = RESEMBLES_IN_LAST_WORD;
    array__each (frame, &frames) {
        if (method_pattern__resemblance(search->pattern, frame->object) == RESEMBLES_IN_ALL)
            closest = RESEMBLES_IN_ALL;
    }
    array__each (frame, &frames) {
        const struct symbol *name = frame_names__of(&report->naming, frame->object);
        if (names.count == MAX_SUGGESTIONS || map__number(&names, (uintptr_t)name) ||
            method_pattern__resemblance(search->pattern, frame->object) != closest)
            continue;
        buffer__printf(out, "%s%s", names.count ? ", " : "there is ", name->text);
        map__put_number(&names, (uintptr_t)name, 1);
    }
    if (!names.count)
        buffer__printf(out, "write it like HashMap.get, or see --tree for the names");
    map__free(&names);
    array__free(&frames);
}

int choose_series_with_method(struct report *report, const struct series **chosen, struct error *error)
{
    const struct report_options *options = report->options;
    struct method_search search = { .pattern = method_pattern__new(report, options->callers) };
    const struct series *found = NULL;
    array__each (series, &report->series) {
        if (!found && (!options->kind || series__is_called(*series, options->kind)) &&
            has_method(report, *series, &search))
            found = *series;
    }
    int err = 0;
    if (found) {
        *chosen = found;
    } else if (search.is_in_idle) {
        err = error__set(error, ENODATA, "--callers: only idle threads were in '%s'; add --idle", options->callers);
    } else {
        struct buffer hint = { 0 };
        suggest(report, &search, &hint);
        err = error__set(error, ENODATA, "--callers: no stack%s%s has '%s'; %s", options->kind ? " of -e " : "",
                         options->kind ? options->kind : "", options->callers, buffer__text(&hint));
        buffer__free(&hint);
    }
    map__free(&search.similar);
    method_pattern__free(search.pattern);
    return err;
}

static void print_tree(struct tree_text *text)
{
    struct frame_names *naming = &text->report->naming;
    double min_share = text->report->options->min_share;
    tree_row_array rows = call_tree(&text->lines, naming, min_share);
    if (min_share > 0)
        printer__line(&text->printer, "  Calls of less than %g%% are left out (--min-share).", min_share);
    printer__line(&text->printer, "%s", "");
    printer__line(&text->printer, "    total    self  each row is called by the one above it, or by its branch's");
    array__each (row, &rows) {
        buffer__printf(&text->printer.line, "  %6.1f%% ", percent(row->total, text->total));
        if (row->self)
            buffer__printf(&text->printer.line, "%6.1f%%  ", percent(row->self, text->total));
        else
            buffer__printf(&text->printer.line, "%9s", "");
        tree_row__phrase(row, naming, &text->printer.line);
        printer__line(&text->printer, "%s", "");
    }
    tree_rows__free(&rows);
}

static uint64_t total_with(const line_array *lines, struct method_pattern *pattern)
{
    uint64_t total = 0;
    array__each (line, lines) {
        size_t i = 0;
        while (i < line->stack->depth && !method_pattern__matches(pattern, line->stack->frames[i]))
            i++;
        total += i < line->stack->depth ? line->value[0] : 0;
    }
    return total;
}

static void print_callers(struct tree_text *text)
{
    const struct report_options *options = text->report->options;
    struct frame_names *naming = &text->report->naming;
    struct method_pattern *pattern = method_pattern__new(text->report, options->callers);
    uint64_t own = total_with(&text->lines, pattern);
    tree_row_array rows =
        caller_tree(&text->lines, naming, (struct frame_test){ method_pattern__matches, pattern }, options->min_share);
    buffer__printf(&text->printer.line, "  In %s and what it calls: %s.", options->callers,
                   series__format(text->series, own).text);
    if (options->min_share > 0)
        buffer__printf(&text->printer.line, " Callers with less than %g%% of that are left out (--min-share).",
                       options->min_share);
    printer__line(&text->printer, "%s", "");
    printer__line(&text->printer, "%s", "");
    printer__line(&text->printer, "   of all   of it  each row calls the one above it, or its branch's");
    array__each (row, &rows) {
        buffer__printf(&text->printer.line, "  %6.1f%% %6.1f%%  ", percent(row->total, text->total),
                       percent(row->total, own));
        tree_row__phrase(row, naming, &text->printer.line);
        printer__line(&text->printer, "%s", "");
    }
    tree_rows__free(&rows);
    method_pattern__free(pattern);
}

static void print_groups(struct tree_text *text)
{
    const struct report_options *options = text->report->options;
    bool at_call_site = event_kind_has(text->series->kind, KIND_BY_CALL_SITE | KIND_BLOCKED);
    method_array groups = lines__methods(&text->lines, &text->report->naming, at_call_site);
    for (int by_itself = 1; by_itself >= 0; by_itself--) {
        methods__sort(&groups, !by_itself);
        printer__line(&text->printer, "%s", "");
        printer__line(&text->printer, "     self   total  %s, %s", grouping_name(options->by),
                      !by_itself     ? "with what it calls"
                      : at_call_site ? "as the call site"
                                     : "by itself");
        size_t left = options->top ? options->top : DEFAULT_GROUPS;
        for (const struct method_total *group = groups.items; group < groups.items + groups.count && left; group++) {
            enum frame_category category = frame_category(group->frame);
            if ((by_itself && !group->self[0]) || category == CATEGORY_DETAIL || category == CATEGORY_OWNER)
                continue;
            printer__line(&text->printer, "  %6.1f%% %6.1f%%  %s", percent(group->self[0], text->total),
                          percent(group->total[0], text->total), group->name->text);
            left--;
        }
    }
    array__free(&groups);
}

static void print_head(struct tree_text *text)
{
    struct printer *printer = &text->printer;
    const struct series *series = text->series;
    phrase_side(&printer->line, &text->report->sides[0]);
    phrase_processes(&printer->line, text->report);
    printer__line(printer, "%s", "");
    struct buffer omissions = { 0 };
    phrase_omissions(&omissions, text->report, series->name);
    printer__lines(printer, 0, &omissions);
    buffer__free(&omissions);

    uint64_t all = 0;
    array__each (bucket, &series->buckets)
        all += series__value(series, bucket);
    printer__line(printer, "%s", "");
    printer__line(printer, "== %s: %s", series->title, series__format(series, all).text);
    if (all > text->total)
        printer__line(printer, "  Idle threads are folded away: %s (--idle shows them). Shares are of the rest.",
                      series__format(series, all - text->total).text);
}

void write_tree_text(FILE *out, struct report *report, const struct series *chosen)
{
    const struct report_options *options = report->options;
    struct tree_text text = { .printer.out = out, .report = report, .series = chosen };
    text.lines =
        series__lines(chosen, &report->naming,
                      (struct line_options){ .threads = options->threads, .idle = options->idle, .details = true });
    array__each (line, &text.lines)
        text.total += line->value[0];
    print_head(&text);
    if (text.total)
        (options->callers ? print_callers : options->tree ? print_tree : print_groups)(&text);
    array__free(&text.lines);
    printer__free(&text.printer);
}
