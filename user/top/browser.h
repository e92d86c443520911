// The interactive side of `weft top`: which view is shown, where its cursor is, and what each key does.
#pragma once

#include "top/screen.h"

// Writes what the history has, and appends where to `message`.
struct saver {
    int (*save)(void *context, struct buffer *message, struct error *error);
    void *context;
};

struct browser;

// Takes over the terminal, and the log, whose messages go to the status line. Borrows its arguments.
int browser__open(struct window *window, const struct screen_options *options, struct saver saver,
                  struct browser **result, struct error *error);
// Gives both back, and prints the messages that are worth keeping.
void browser__close(struct browser *browser);

// Call it when the history has changed. Moves the window on, unless the display is paused.
int browser__advance(struct browser *browser, bool has_ended, struct error *error);
// Obeys the keys that are waiting, and draws. Returns 1 if the user quits, or else 0 or -errno.
int browser__step(struct browser *browser, struct error *error);
