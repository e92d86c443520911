// Draws rows on the terminal and reads its keys, with ncurses. One thread at a time may use it.
#pragma once

#include "base/error.h"
#include "top/rows.h"

enum command {
    COMMAND_NONE, // no key is waiting
    COMMAND_IGNORED,
    COMMAND_UP,
    COMMAND_DOWN,
    COMMAND_PAGE_UP,
    COMMAND_PAGE_DOWN,
    COMMAND_FIRST,
    COMMAND_LAST,
    COMMAND_NEXT_SECTION,
    COMMAND_ENTER,
    COMMAND_BACK,
    COMMAND_RANK,
    COMMAND_CALL_TREE,
    COMMAND_PAUSE,
    COMMAND_SAVE,
    COMMAND_HELP,
    COMMAND_REDRAW, // also after a change of size
    COMMAND_QUIT,
};

struct terminal;

// Whether standard input and output are a terminal that can show a screen.
bool terminal_is_available(void);
// Takes over the terminal until terminal__close. ncurses handles SIGWINCH and SIGTSTP, so only the thread that draws
// may have those unblocked.
int terminal__open(struct terminal **result, struct error *error);
void terminal__close(struct terminal *terminal);

size_t terminal__width(const struct terminal *terminal);
// How many rows fit between the title and the status line.
size_t terminal__height(const struct terminal *terminal);
// Never waits.
enum command terminal__read(struct terminal *terminal);
// Shows the rows from `first` on.
void terminal__draw(struct terminal *terminal, const struct row *title, const row_array *rows, size_t first,
                    size_t cursor, const struct row *status);
