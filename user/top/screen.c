#include "top/screen.h"

#include <sys/param.h>
#include <time.h>

#include "base/text.h"
#include "report/phrases.h"
#include "top/sections.h"

#define MAX_ROWS_IN_FULL 500

static void add_help(struct screen_source *source, row_array *rows)
{
    rows__add(rows, ROW_HEADING, " KEYS");
    rows__add_wrapped(rows, ROW_PLAIN, 1, source->width,
                      "Up, Down, k, j    move; so do Page Up, Page Down, Home and End\n"
                      "Tab               move to the next section\n"
                      "Enter, Right      go into a row; on a heading, show all its rows\n"
                      "Left, Esc         go back\n"
                      "t                 rank methods by their own time, or with what they call\n"
                      "c                 show the call tree\n"
                      "Space             pause the display; the recording goes on\n"
                      "s                 save the last minutes as a recording\n"
                      "q                 quit\n");
    rows__add(rows, ROW_HEADING, " COLUMNS");
    rows__add_wrapped(rows, ROW_PLAIN, 1, source->width,
                      "CPU               100% is one core\n"
                      "busy              the share of a pool's time in which it did not wait for work\n"
                      "self, total       a method's share of the CPU time, without and with what it calls\n"
                      "threads           under LOCKS and WAITS: how many were waiting there, on average\n"
                      "time              under STOPS: the share of the time for which the JVM stood still\n");
}

static const struct section {
    section_function *add;
    const char *if_empty; // NULL leaves an empty section out of the overview
    unsigned weight;      // how many rows it gets in each round of sharing out the overview's height
} sections[VIEW_KIND_COUNT] = {
    [VIEW_FINDINGS] = { add_findings, "none", 1 },
    [VIEW_PROCESSES] = { add_processes, "none", 2 },
    [VIEW_POOLS] = { add_pools, "no thread has run", 2 },
    [VIEW_THREADS] = { add_threads, "none has run", 1 },
    [VIEW_METHODS] = { add_methods, "no CPU samples", 3 },
    [VIEW_LOCKS] = { add_locks, NULL, 1 },
    [VIEW_WAITS] = { add_waits, "none", 2 },
    [VIEW_STOPS] = { add_stops, "none", 1 },
    [VIEW_MEMORY] = { add_memory, NULL, 1 },
    [VIEW_OMISSIONS] = { add_omissions, NULL, 1 },
    [VIEW_CALL_TREE] = { add_call_tree, "no CPU samples", 0 },
    [VIEW_CALLERS] = { add_callers, "no CPU sample has this method now", 0 },
    [VIEW_CALL_SITE] = { add_call_site, "none now", 0 },
    [VIEW_HELP] = { add_help, NULL, 0 },
};

static bool is_in_overview(enum view_kind kind, const struct screen_source *source,
                           const struct screen_options *options)
{
    bool is_of_threads = source->view->threads;
    switch (kind) {
    case VIEW_PROCESSES:
        return source->names_processes;
    case VIEW_THREADS:
        return is_of_threads;
    case VIEW_WAITS:
        return options->has_waits;
    case VIEW_FINDINGS:
    case VIEW_STOPS:
    case VIEW_MEMORY:
        return !is_of_threads;
    default:
        return sections[kind].weight > 0;
    }
}

static row_array section_rows(struct screen_source *source, enum view_kind kind)
{
    row_array rows = { 0 };
    sections[kind].add(source, &rows);
    if (rows.count == 1 && (sections[kind].if_empty || source__is_in_full(source)))
        rows__add(&rows, ROW_FAINT, " %s", sections[kind].if_empty ?: "none");
    return rows;
}

// Each section gets its heading and one row, even if the overview then has to scroll. The findings may then grow to a
// third of the height, and the rest is dealt out in rounds.
static void share_height(const row_array parts[VIEW_KIND_COUNT], size_t height, size_t shares[VIEW_KIND_COUNT])
{
    size_t used = 0;
    for (enum view_kind kind = 0; kind < VIEW_KIND_COUNT; kind++)
        used += shares[kind] = parts[kind].count > 1 ? 2 : 0;
    for (; used < height && shares[VIEW_FINDINGS] < MIN(parts[VIEW_FINDINGS].count, height / 3); used++)
        shares[VIEW_FINDINGS]++;
    for (size_t before = SIZE_MAX; used != before;) {
        before = used;
        for (unsigned turn = 3; turn > 0; turn--) {
            for (enum view_kind kind = 0; kind < VIEW_KIND_COUNT; kind++) {
                bool grows =
                    sections[kind].weight >= turn && shares[kind] && shares[kind] < parts[kind].count && used < height;
                shares[kind] += grows;
                used += grows;
            }
        }
    }
}

static row_array overview_rows(struct screen_source *source, const struct screen_options *options)
{
    row_array parts[VIEW_KIND_COUNT] = { 0 }, rows = { 0 };
    for (enum view_kind kind = 0; kind < VIEW_KIND_COUNT; kind++) {
        if (is_in_overview(kind, source, options))
            parts[kind] = section_rows(source, kind);
    }
    size_t shares[VIEW_KIND_COUNT];
    share_height(parts, options->height, shares);
    for (enum view_kind kind = 0; kind < VIEW_KIND_COUNT; kind++) {
        rows__truncate(&parts[kind], shares[kind]);
        if (parts[kind].count)
            row__lead(parts[kind].items, source__view(source, kind, NULL));
        array__each (row, &parts[kind])
            array__push(&rows, *row);
        array__free(&parts[kind]);
    }
    return rows;
}

static char *title_of(struct screen_source *source, const struct screen_options *options)
{
    const struct view *view = source->view;
    struct buffer *text = source__scratch(source);
    time_t seconds = (time_t)(window__period(source->window).to_ns / SECOND);
    char clock[16];
    strftime(clock, sizeof(clock), "%T", localtime_r(&seconds, &(struct tm){ 0 }));
    uint64_t length_ns = source->length_ns;
    buffer__printf(text, "%s  last %s  CPU %.0f%%  ", clock,
                   format_time(length_ns < SECOND ? length_ns : (length_ns + SECOND / 2) / SECOND * SECOND).text,
                   source__cpu(source));
    if (!options->has_several || !view->pid)
        buffer__printf(text, "%s", options->targets);
    else if (source->pools.count && source->pools.items->process)
        phrase_process(text, source->pools.items->process);
    else
        buffer__printf(text, "pid %u", view->pid);
    if (view->threads)
        buffer__printf(text, " > %s%s", text_is_number(view->threads) ? "thread " : "", view->threads);
    if (view->subject)
        buffer__printf(text, " > %s", view->subject);
    char printable[MAX_SYMBOL_BYTES];
    return mem_string(text_printable(buffer__text(text), printable, sizeof(printable)));
}

struct screen screen_of(struct window *window, const struct view *view, const struct screen_options *options)
{
    struct period period = window__period(window);
    if (period.to_ns <= period.from_ns)
        return (struct screen){ .title = mem_string("waiting for the first second") };
    struct report_options wanted = { .format = FORMAT_TEXT };
    if (view->pid)
        array__push(&wanted.filter.pids, view->pid);
    if (view->threads)
        array__push(&wanted.filter.threads, view->threads);
    struct screen_source source = {
        .view = view,
        .window = window,
        .report = window__report(window, &wanted),
        .length_ns = period.to_ns - period.from_ns,
        .width = options->width,
        .max_rows = view->kind == VIEW_OVERVIEW ? options->height : MAX_ROWS_IN_FULL,
        .by_total = options->by_total,
        .names_processes = options->has_several && !view->pid,
    };
    source.pools = thread_pools(source.report);

    struct screen screen = { .title = title_of(&source, options) };
    screen.rows = view->kind == VIEW_OVERVIEW ? overview_rows(&source, options) : section_rows(&source, view->kind);
    thread_pools__free(&source.pools);
    buffer__free(&source.scratch);
    report__free(source.report);
    filter__free(&wanted.filter);
    return screen;
}

void screen__free(struct screen *screen)
{
    free(screen->title);
    rows__free(&screen->rows);
    screen->title = NULL;
}
