// What a screen of `weft top` consists of: rows of text, each of which may lead to another view.
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

enum view_kind {
    VIEW_OVERVIEW,
    // The sections of the overview, each in full.
    VIEW_FINDINGS,
    VIEW_PROCESSES,
    VIEW_POOLS,
    VIEW_THREADS,
    VIEW_METHODS,
    VIEW_LOCKS,
    VIEW_WAITS,
    VIEW_STOPS,
    VIEW_MEMORY,
    VIEW_OMISSIONS,

    VIEW_CALL_TREE,
    VIEW_CALLERS,   // of the method `subject`
    VIEW_CALL_SITE, // the waits and stops at `subject`
    VIEW_HELP,
    VIEW_KIND_COUNT,
};

// A view names things by their text, since the objects behind them do not outlast a screen. It owns its strings.
struct view {
    enum view_kind kind;
    uint32_t pid;  // 0 for all
    char *threads; // as for --thread, or NULL
    char *subject; // or NULL
};

struct view view__copy(const struct view *view);
bool view__equals(const struct view *view, const struct view *other);
void view__free(struct view *view);

enum row_style { ROW_PLAIN, ROW_HEADING, ROW_ALERT, ROW_FAINT };

struct row {
    char *text;     // has no control characters
    size_t name_at; // where a name starts whose end matters most, if the row is too long; or 0
    enum row_style style;
    bool leads_on;
    struct view target;
};
typedef ARRAY(struct row) row_array;

// How wide a name is in a row.
int columns_of(const char *name);

// The result is valid until the next row is added.
PRINTF_LIKE(3) struct row *rows__add(row_array *rows, enum row_style style, const char *format, ...);
// Adds a row for each line of `text`, and further ones where a line is longer than `width`, unless that is 0.
void rows__add_wrapped(row_array *rows, enum row_style style, int indent, size_t width, const char *text);
// Appends a name to the row.
void row__name(struct row *row, const char *name);
// Copies `target`.
void row__lead(struct row *row, struct view target);
void rows__truncate(row_array *rows, size_t count);
void rows__free(row_array *rows);
