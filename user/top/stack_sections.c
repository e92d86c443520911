// The sections about code: methods, locks, waits and stops, and the views that their rows lead to.
#include <string.h>
#include <sys/param.h>

#include "report/call_tree.h"
#include "report/phrases.h"
#include "report/ranking.h"
#include "report/short_stacks.h"
#include "report/wait_shape.h"
#include "top/sections.h"

#define MIN_TREE_SHARE 2   // percent
#define MIN_LOCK_PERCENT 1 // of one thread's time, for a row in the overview

struct cpu_lines {
    line_array lines;
    uint64_t total;
};

static struct cpu_lines cpu_lines(const struct screen_source *source)
{
    const struct series *cpu = source__series(source, EVENT_CPU);
    if (!cpu)
        return (struct cpu_lines){ 0 };
    return (struct cpu_lines){ series__lines(cpu, &source->report->naming, (struct line_options){ 0 }), cpu->count };
}

// The name by which a view knows a method. libc and the kernel have names in common, which the suffix tells apart.
static const char *method_name(struct screen_source *source, const struct frame *frame)
{
    buffer__printf(source__scratch(source), "%s%s", frame_names__of(&source->report->naming, frame)->text,
                   code_suffix(frame));
    return buffer__text(&source->scratch);
}

static void end_with_method(struct screen_source *source, struct row *row, const struct frame *frame)
{
    const char *name = method_name(source, frame);
    row__name(row, name);
    struct view callers = source__view(source, VIEW_CALLERS, name);
    if (!view__equals(&callers, source->view))
        row__lead(row, callers);
}

void add_methods(struct screen_source *source, row_array *rows)
{
    rows__add(rows, ROW_HEADING, "   self  total  METHOD, by CPU time %s",
              source->by_total ? "with what it calls" : "of its own");
    struct cpu_lines cpu = cpu_lines(source);
    method_array methods = lines__methods(&cpu.lines, &source->report->naming, false);
    methods__sort(&methods, source->by_total);
    array__each (method, &methods) {
        if (rows->count > source->max_rows || (!source->by_total && !method->self[0]))
            break;
        if (frame_category(method->frame) != CATEGORY_OWNER)
            end_with_method(source,
                            rows__add(rows, ROW_PLAIN, " %5.1f%% %5.1f%%  ", percent(method->self[0], cpu.total),
                                      percent(method->total[0], cpu.total)),
                            method->frame);
    }
    array__free(&methods);
    array__free(&cpu.lines);
}

static void add_tree(struct screen_source *source, tree_row_array *tree, uint64_t total, row_array *rows)
{
    array__each (node, tree) {
        struct row *row = rows__add(rows, ROW_PLAIN, " %5.1f%%  %s", percent(node->total, total), node->branches);
        if (node->frame) {
            end_with_method(source, row, node->frame);
        } else {
            buffer__printf(source__scratch(source), "(%zu smaller ones)", node->siblings);
            row__name(row, buffer__text(&source->scratch));
        }
    }
    tree_rows__free(tree);
}

void add_call_tree(struct screen_source *source, row_array *rows)
{
    rows__add(rows, ROW_HEADING, "  total  CALL TREE of CPU time, down to %d%%", MIN_TREE_SHARE);
    struct cpu_lines cpu = cpu_lines(source);
    tree_row_array tree = call_tree(&cpu.lines, &source->report->naming, MIN_TREE_SHARE);
    add_tree(source, &tree, cpu.total, rows);
    array__free(&cpu.lines);
}

static bool is_subject(void *context, const struct frame *frame)
{
    struct screen_source *source = context;
    const struct symbol *name = frame_names__of(&source->report->naming, frame);
    const char *subject = source->view->subject;
    return strncmp(subject, name->text, name->length) == 0 && strcmp(subject + name->length, code_suffix(frame)) == 0;
}

void add_callers(struct screen_source *source, row_array *rows)
{
    rows__add(rows, ROW_HEADING, "  share  CALLERS by CPU time: each row calls the one above it");
    struct cpu_lines cpu = cpu_lines(source);
    tree_row_array tree =
        caller_tree(&cpu.lines, &source->report->naming, (struct frame_test){ is_subject, source }, MIN_TREE_SHARE);
    add_tree(source, &tree, cpu.total, rows);
    array__free(&cpu.lines);
}

typedef ARRAY(const struct wait_group *) group_array;

static void gather_groups(const struct screen_source *source, enum event_kind kind, group_array *groups)
{
    const struct series *series = source__series(source, kind);
    if (!series || !series->waits)
        return;
    array__each (group, &series->waits->groups) {
        if (!(*group)->is_idle)
            array__push(groups, *group);
    }
}

static const char *site_name(struct screen_source *source, const struct wait_group *group)
{
    phrase_frame(source__scratch(source), group->site);
    return buffer__text(&source->scratch);
}

static void add_wait_heading(row_array *rows, const char *first, const char *title)
{
    rows__add(rows, ROW_HEADING, "%7s %8s %9s  %s", first, "a second", "longest", title);
}

// The first column is in threads for waits, which can overlap, and a percentage of the time for stops.
static struct row *add_group(struct screen_source *source, const struct wait_group *group, row_array *rows)
{
    bool is_stop = group->slowest.kind == EVENT_SAFEPOINT;
    double share = percent(group->total_ns, source->length_ns);
    struct quantity longest = format_time(group->slowest.duration_ns);
    int width = 9 + (strstr(longest.text, "µ") != NULL); // which has two bytes
    struct row *row =
        rows__add(rows, ROW_PLAIN, is_stop ? "%6.1f%% %8.1f %*s  " : "%7.2f %8.1f %*s  ", is_stop ? share : share / 100,
                  group->count * SECOND / (double)source->length_ns, width, longest.text);
    site_name(source, group);
    buffer__printf(&source->scratch, "  %s", group->reason->method->name->text);
    row__name(row, buffer__text(&source->scratch));
    return row;
}

static void add_groups(struct screen_source *source, const group_array *groups, row_array *rows)
{
    for (size_t i = 0; i < MIN(groups->count, source->max_rows); i++) {
        struct row *row = add_group(source, groups->items[i], rows);
        row__lead(row, source__view(source, VIEW_CALL_SITE, site_name(source, groups->items[i])));
    }
}

void add_locks(struct screen_source *source, row_array *rows)
{
    add_wait_heading(rows, "threads", "LOCKS, in waits of 10 ms or more");
    group_array groups = { 0 };
    gather_groups(source, EVENT_MONITOR, &groups);
    while (groups.count && !source__is_in_full(source) &&
           percent(groups.items[groups.count - 1]->total_ns, source->length_ns) < MIN_LOCK_PERCENT)
        groups.count--;
    add_groups(source, &groups, rows);
    array__free(&groups);
}

void add_waits(struct screen_source *source, row_array *rows)
{
    add_wait_heading(rows, "threads", "WAITS of any kind, without idle threads");
    group_array groups = { 0 };
    gather_groups(source, EVENT_OFF_CPU, &groups);
    add_groups(source, &groups, rows);
    array__free(&groups);
}

void add_stops(struct screen_source *source, row_array *rows)
{
    const struct safepoint_totals *totals = &source->report->safepoints;
    add_wait_heading(rows, "time", source->names_processes ? "STOPS of all JVMs, added up" : "STOPS of the JVM");
    if (!totals->total_ns)
        return;
    struct quantity longest = format_time(totals->longest_ns);
    rows__add(rows, ROW_PLAIN, "%6.1f%% %8.1f %*s  all safepoints", percent(totals->total_ns, source->length_ns),
              (double)totals->count * SECOND / (double)source->length_ns, 9 + (strstr(longest.text, "µ") != NULL),
              longest.text);
    group_array groups = { 0 };
    gather_groups(source, EVENT_SAFEPOINT, &groups);
    add_groups(source, &groups, rows);
    array__free(&groups);
}

void add_call_site(struct screen_source *source, row_array *rows)
{
    static const enum event_kind kinds[] = { EVENT_MONITOR, EVENT_OFF_CPU, EVENT_SAFEPOINT };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        group_array groups = { 0 };
        gather_groups(source, kinds[i], &groups);
        array__each (entry, &groups) {
            const struct wait_group *group = *entry;
            if (strcmp(site_name(source, group), source->view->subject) != 0)
                continue;
            add_wait_heading(rows, kinds[i] == EVENT_SAFEPOINT ? "time" : "threads", event_kinds[kinds[i]].title);
            add_group(source, group, rows);
            phrase_wait_details(source__scratch(source), source->report, group);
            rows__add_wrapped(rows, ROW_PLAIN, 3, source->width, buffer__text(&source->scratch));
            rows__add(rows, ROW_FAINT, "   the stack of the slowest:");
            const struct stack *stack = group->slowest.stack;
            for (size_t depth = 0; depth < stack->depth; depth++) {
                const struct frame *frame = stack->frames[depth];
                if (frame->kind == FRAME_KERNEL && group->slowest.state != THREAD_DISK_WAIT)
                    continue;
                phrase_frame(source__scratch(source), frame);
                buffer__printf(&source->scratch, "%s", code_suffix(frame));
                row__name(rows__add(rows, frame_is_of_application(frame) ? ROW_PLAIN : ROW_FAINT, "     "),
                          buffer__text(&source->scratch));
            }
        }
        array__free(&groups);
    }
    if (!rows->count)
        rows__add(rows, ROW_HEADING, " WAITS at this call site");
}
