// The thread that shows a history: on the terminal, or else as a plain snapshot each second. A slow terminal or a full
// pipe holds up only this thread, and never the recording.
#pragma once

#include "top/browser.h"

struct display_options {
    struct screen_options screen; // without the size
    uint64_t window_ns;
    bool is_interactive;
    struct saver saver;
};

struct display;

// Borrows the history and the options' strings.
int display__start(struct history *history, const struct display_options *options, struct display **result,
                   struct error *error);
// Whether it has ended by itself: the user has quit, nobody reads its output any more, or it has failed.
bool display__has_ended(const struct display *display);
// Ends the thread, frees the display, and returns its failure, if any. Snapshots end with one of the whole history's
// end.
int display__finish(struct display *display, struct error *error);
