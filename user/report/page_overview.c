// Writes what the page says of a report as a whole: its inputs and filters, the findings, and the notes on processes.
#include <sys/param.h>

#include "report/diagnosis.h"
#include "report/event_log.h"
#include "report/page_writer.h"
#include "report/phrases.h"
#include "report/ranking.h"

static void put_options(struct page *page)
{
    const struct report *report = page->report;
    const struct report_options *options = report->options;
    page__open(page, "options", '{');
    page__flag(page, "kind", options->kind);
    page__flag(page, "threads", options->threads);
    page__flag(page, "lines", options->lines);
    page__flag(page, "idle", options->idle);
    page__close(page, '}');

    // For the commands that the page shows, which cannot read a pipe again.
    const struct report_side *sides = report->sides;
    bool are_files = sides[0].paths + sides[1].paths == sides[0].names.count + sides[1].names.count;
    page__open(page, "inputs", '[');
    for (int side = 0; are_files && side <= options->compare; side++) {
        array__each (name, &report->sides[side].names)
            page__string(page, NULL, *name);
    }
    page__close(page, ']');
    page__open(page, "filters", '[');
    array__each (option, &options->filter.given) {
        page__open(page, NULL, '[');
        buffer__printf(&page->scratch, "--%s", option->name);
        page__scratch(page, NULL);
        page__string(page, NULL, option->value);
        page__close(page, ']');
    }
    page__close(page, ']');
}

static void put_gap(struct page *page, const struct omissions *omissions, const struct reported_gap *gap)
{
    page__open(page, NULL, '{');
    phrase_name(&page->scratch, gap->description->text);
    page__scratch(page, "text");
    page__process(page, gap->process); // so that the page can name it
    page__open(page, "pids", '[');
    map__each (slot, &gap->pids)
        page__integer(page, NULL, (int64_t)slot->key);
    page__close(page, ']');
    page__open(page, "kinds", '[');
    if (omissions__affects(omissions, gap, NULL))
        page__string(page, NULL, "");
    array__each (series, &page->report->series) {
        if (omissions__affects(omissions, gap, (*series)->name))
            page__string(page, NULL, (*series)->name);
    }
    page__close(page, ']');
    page__close(page, '}');
}

static void put_side(struct page *page, const struct report_side *side)
{
    page__open(page, NULL, '{');
    phrase_side(&page->scratch, side);
    phrase_processes(&page->scratch, page->report);
    page__scratch(page, "heading");
    page__real(page, "recorded", (double)side->recorded_ns);
    page__open(page, "gaps", '[');
    array__each (gap, &side->omissions.gaps)
        put_gap(page, &side->omissions, gap);
    page__close(page, ']');

    // A log has the losses by time and process.
    ranking losses = page->report->log ? (ranking){ 0 } : rank(&side->omissions.losses);
    page__open(page, "lost", '[');
    array__each (loss, &losses) {
        page__open(page, NULL, '[');
        page__string(page, NULL, ((const struct symbol *)loss->object)->text);
        page__real(page, NULL, (double)loss->total);
        page__close(page, ']');
    }
    page__close(page, ']');
    page__close(page, '}');
    array__free(&losses);
}

static void put_sides(struct page *page)
{
    struct report rest = *page->report; // without what the page lists by itself
    page__open(page, "sides", '[');
    for (int side = 0; side <= rest.options->compare; side++) {
        put_side(page, &page->report->sides[side]);
        rest.sides[side].omissions.gaps.count = 0;
        rest.sides[side].omissions.losses = (struct map){ 0 };
    }
    page__close(page, ']');
    phrase_omissions(&page->scratch, &rest, NULL);
    page__scratch(page, "unread");
    page__string(page, "alignment", buffer__text(&page->report->alignment_note));

    bool has_times = rest.log && rest.sides[0].start_ns;
    page__time(page, "start", has_times ? rest.sides[0].start_ns : rest.origin_ns);
    page__time(page, "end", has_times ? rest.sides[0].end_ns : rest.origin_ns);
    page__integer(page, "originMs", (int64_t)(rest.origin_ns / MILLISECOND));
}

static void put_finding(struct page *page, const struct finding *finding)
{
    page__open(page, NULL, '{');
    page__string(page, "title", finding_title(finding->kind));
    page__string(page, "figure", finding->figure);
    page__string(page, "sentence", finding->sentence);
    page__string(page, "detail", finding->detail);
    page__integer(page, "process", page__process(page, finding->view.process ?: finding->process));
    if (finding->frame) {
        phrase_frame(&page->scratch, finding->frame);
        page__scratch(page, "frame");
    }
    page__string(page, "kind", finding->view.kind);
    page__string(page, "threads", finding->view.threads);
    page__string(page, "search", finding->view.search);
    page__string(page, "panel",
                 finding->kind == FINDING_DEADLOCK ? "deadlocks"
                 : finding->view.kind              ? NULL
                 : finding->kind == FINDING_MEMORY ? "memory"
                                                   : "notes");
    page__close(page, '}');
}

static void put_findings(struct page *page)
{
    struct diagnosis diagnosis = diagnose(page->report);
    page__string(page, "summary", diagnosis.summary);
    page__string(page, "unknown", diagnosis.unknown);
    page__open(page, "findings", '[');
    array__each (finding, &diagnosis.findings)
        put_finding(page, finding);
    page__close(page, ']');
    diagnosis__free(&diagnosis);
}

// The cycles of the process of `first`.
static void put_cycles(struct page *page, const struct event *first)
{
    const struct report *report = page->report;
    struct deadlocks own = { 0 };
    uint64_t start_ns = UINT64_MAX, end_ns = 0;
    array__each (wait, &report->deadlocks.waits) {
        if (process__key(wait->process) != process__key(first->process))
            continue;
        deadlocks__take(&own, wait);
        start_ns = MIN(start_ns, wait->time_ns);
        end_ns = MAX(end_ns, event__end_ns(wait));
    }
    deadlocks__describe(&own, &page->scratch, report->dict, report->origin_ns);
    deadlocks__free(&own);
    if (!page->scratch.size)
        return;
    page__open(page, NULL, '{');
    page__scratch(page, "text");
    page__integer(page, "process", page__process(page, first->process));
    page__time(page, "start", start_ns);
    page__time(page, "end", end_ns);
    page__close(page, '}');
}

static void put_deadlocks(struct page *page)
{
    struct map done = { 0 };
    page__open(page, "deadlocks", '[');
    array__each (wait, &page->report->deadlocks.waits) {
        if (!map__number(&done, process__key(wait->process)))
            put_cycles(page, wait);
        map__put_number(&done, process__key(wait->process), 1);
    }
    page__close(page, ']');
    map__free(&done);
}

static void put_memory_point(struct page *page, const struct memory_point *point)
{
    page__open(page, NULL, '[');
    page__time(page, NULL, point->time_ns);
    page__real(page, NULL, (double)point->cgroup_used);
    page__real(page, NULL, (double)point->cgroup_limit);
    for (enum memory_part part = 0; part < PART_COUNT; part++)
        page__real(page, NULL, (double)point->parts[part]);
    page__close(page, ']');
}

static void put_memory(struct page *page)
{
    page__open(page, "memoryParts", '[');
    for (enum memory_part part = 0; part < PART_COUNT; part++)
        page__string(page, NULL, memory_part_names[part]);
    page__close(page, ']');
    page__open(page, "memory", '[');
    array__each (history, &page->report->memory.histories) {
        page__open(page, NULL, '{');
        memory_history__phrase(*history, page->report->native.leaks.sites.count, &page->scratch);
        page__scratch(page, "verdict");
        page__integer(page, "process", page__process(page, (*history)->process));
        page__open(page, "points", '[');
        array__each (point, &(*history)->points)
            put_memory_point(page, point);
        page__close(page, ']');
        page__close(page, '}');
    }
    page__close(page, ']');
}

static void put_notes(struct page *page, const char *name, struct timed_table *table)
{
    page__open_table(page, name, "owner name kind");
    array__each (key, &table->keys) {
        page__integer(page, NULL, page__owner(page, NULL, key->process));
        page__integer(page, NULL, numbering__of(&page->names, key->object));
        page__integer(page, NULL, (int64_t)key->tag);
    }
    page__close_table(page, table, COLUMN_COUNT | COLUMN_WEIGHT | COLUMN_PART);
}

void page__put_overview(struct page *page)
{
    struct event_log *log = page->report->log;
    put_options(page);
    put_sides(page);
    put_deadlocks(page);
    put_memory(page);
    if (!log)
        return;
    put_notes(page, "stops", &log->stops);
    put_notes(page, "losses", &log->losses);
    put_notes(page, "peaks", &log->memory);
    if (page->report->sides[0].start_ns) // collapsed text has too little to judge
        put_findings(page);
}
