// The sections of a screen. Each adds a heading and its rows, the most important first, from one report.
#pragma once

#include "report/thread_pools.h"
#include "top/rows.h"
#include "top/window.h"

struct screen_source {
    const struct view *view;
    const struct window *window;
    struct report *report;
    thread_pool_array pools;
    uint64_t length_ns;
    size_t width;    // for wrapping; 0 for no limit
    size_t max_rows; // of a section; more may be added
    bool by_total;   // methods are ranked with what they call
    bool names_processes;
    struct buffer scratch;
};

// The view of that kind on the same process and threads. It borrows their names.
static inline struct view source__view(const struct screen_source *source, enum view_kind kind, const char *subject)
{
    return (struct view){ kind, source->view->pid, source->view->threads, (char *)subject };
}

// Whether a section has the screen to itself.
static inline bool source__is_in_full(const struct screen_source *source)
{
    return source->view->kind != VIEW_OVERVIEW;
}

// Empties the scratch buffer, for the next phrase.
static inline struct buffer *source__scratch(struct screen_source *source)
{
    source->scratch.size = 0;
    return &source->scratch;
}

// The series that -e calls by the kind's name, or NULL.
const struct series *source__series(const struct screen_source *source, enum event_kind kind);
// The CPU time of all pools, as a percentage of one core.
double source__cpu(const struct screen_source *source);

typedef void section_function(struct screen_source *source, row_array *rows);

// In process_sections.c.
section_function add_findings, add_processes, add_pools, add_threads, add_memory, add_omissions;
// In stack_sections.c.
section_function add_methods, add_locks, add_waits, add_stops, add_call_tree, add_callers, add_call_site;
