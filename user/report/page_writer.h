// What the writers of the page's data share: JSON's syntax, and the numbers by which the data refers to stacks, frames,
// names, threads and processes. The head of page/profile.js describes the data.
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "report/report.h"
#include "report/timed_table.h"

// Numbers objects from 0, in the order in which the page first needs them. A zeroed one is empty.
struct numbering {
    struct map numbers;
    ARRAY(const void *) objects;
};

// -1 for NULL.
long numbering__of(struct numbering *numbering, const void *object);
void numbering__free(struct numbering *numbering);

struct page {
    FILE *out;
    struct report *report;
    struct frame_names naming;
    struct buffer scratch;
    bool needs_comma;
    struct numbering stacks, frames, names, groups, processes, endpoints;
    struct map traces;         // a trace_key -> the position of its slowest request, plus one
    struct timed_table owners; // only its keys: each a thread, or a process for events without one
};

// Each of these writes one value. `key` is its name in an object, or NULL in an array.
void page__open(struct page *page, const char *key, char bracket);
void page__close(struct page *page, char bracket);
void page__integer(struct page *page, const char *key, int64_t value);
void page__real(struct page *page, const char *key, double value);
// These two write nothing in an object for false and for NULL.
void page__flag(struct page *page, const char *key, bool is_set);
void page__string(struct page *page, const char *key, const char *text);
// The text in the scratch buffer, which it empties.
void page__scratch(struct page *page, const char *key);
// As nanoseconds from the start of the recording.
void page__time(struct page *page, const char *key, uint64_t time_ns);

// The numbers of what the data refers to; -1 for NULL.
long page__process(struct page *page, const struct process *process);
long page__owner(struct page *page, const struct thread *thread, const struct process *process);

// COLUMN_TIME is for a weight in nanoseconds.
enum page_column { COLUMN_COUNT = 1 << 0, COLUMN_WEIGHT = 1 << 1, COLUMN_TIME = 1 << 2, COLUMN_PART = 1 << 3 };

// Between these two, the caller writes the `fields` of each of the table's keys, as integers. The second sorts the
// rows.
void page__open_table(struct page *page, const char *key, const char *fields);
void page__close_table(struct page *page, struct timed_table *table, unsigned columns);

// `group` is the number of a wait group or a leak suspect, and `self` is the level of the frame that the table of
// methods charges, counted from the outermost.
#define SAMPLE_FIELDS "stack owner activity group self"
void page__put_sample_key(struct page *page, const struct series *series, const struct bucket *bucket,
                          const struct process *process, long group);
// Writes a table's columns `endpoint` and `request`, if it has any request.
void page__put_request_columns(struct page *page, const struct timed_table *table);
// Writes members of the series' object.
void page__put_survivors(struct page *page, const struct series *series, const struct leaks *leaks);

// These write members of the outermost object.
void page__put_requests(struct page *page); // before any other table
void page__put_overview(struct page *page);
void page__put_series(struct page *page);
// This comes last, since it lists whatever the others have referred to.
void page__put_references(struct page *page);
void page__free(struct page *page);
