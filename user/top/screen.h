// Makes the rows of one view from a window of events. It knows nothing of terminals.
#pragma once

#include "top/rows.h"
#include "top/window.h"

struct screen_options {
    const char *targets; // "Bootstrap (pid 4121)"
    bool has_several;    // there may be more than one process
    bool has_waits;      // waits and locks are recorded
    bool by_total;
    size_t width;  // 0 for no limit
    size_t height; // that the overview is to fit; other views can be longer
};

struct screen {
    char *title;
    row_array rows;
};

struct screen screen_of(struct window *window, const struct view *view, const struct screen_options *options);
void screen__free(struct screen *screen);
