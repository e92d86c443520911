// The events of the last seconds of a history. Each chunk is decoded once, and each screen is a report on what is here.
#pragma once

#include "report/ranking.h"
#include "report/report.h"
#include "top/history.h"

// The latest that is known of a process's memory.
struct memory_reading {
    const struct process *process;
    uint64_t time_ns, rss, cgroup_used, cgroup_limit;
    uint64_t parts[PART_COUNT]; // measured less often than the rest; all 0 until then
};

struct window;

// Borrows the history.
int window__new(struct history *history, uint64_t length_ns, struct window **result, struct error *error);
void window__free(struct window *window);

// Moves on to the history's end. Reports that were made before must have been freed.
int window__advance(struct window *window, struct error *error);
// Since 1970; 0 while it is empty.
struct period window__period(const struct window *window);
// A complete report on its events. It borrows `options` and the window's dictionary.
struct report *window__report(struct window *window, struct report_options *options);
// NULL if it was not measured.
const struct memory_reading *window__memory(const struct window *window, uint32_t pid);
// The processes that have a reading, by resident size.
ranking window__measured_processes(const struct window *window);
// The number of interned objects, which stays bounded.
size_t window__size(const struct window *window);
