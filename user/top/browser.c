#include "top/browser.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "top/terminal.h"

#define MAX_VISITS 100
#define MAX_MESSAGES 50
#define MESSAGE_NS (6 * SECOND)

// A view on the way from the overview to the one that is shown.
struct visit {
    struct view view;
    size_t cursor, first;
    bool follows_row; // the cursor stays on the row that leads to `row` when the ranks change
    struct view row;
    bool is_on_heading;
};

struct browser {
    struct terminal *terminal;
    struct window *window;
    struct screen_options options;
    struct saver saver;
    ARRAY(struct visit) visits;
    struct screen screen;
    bool is_stale, is_paused, has_ended;

    // Any thread may log, so these are guarded by stderr's lock.
    ARRAY(char *) messages;
    uint64_t message_ns;
};

static void take_message(void *context, const char *text)
{
    struct browser *browser = context;
    flockfile(stderr);
    if (browser->messages.count == MAX_MESSAGES) {
        free(browser->messages.items[0]);
        memmove((void *)browser->messages.items, (void *)(browser->messages.items + 1),
                --browser->messages.count * sizeof(char *));
    }
    array__push(&browser->messages, mem_string(text));
    browser->message_ns = clock_now_ns();
    funlockfile(stderr);
}

int browser__open(struct window *window, const struct screen_options *options, struct saver saver,
                  struct browser **result, struct error *error)
{
    struct terminal *terminal;
    int err = terminal__open(&terminal, error);
    if (err < 0)
        return err;
    struct browser *browser = *result = mem_new(struct browser);
    *browser = (struct browser){ terminal, window, *options, saver, .is_stale = true };
    array__push(&browser->visits, (struct visit){ 0 });
    log_divert(take_message, browser);
    return 0;
}

static struct visit *current(const struct browser *browser)
{
    return &browser->visits.items[browser->visits.count - 1];
}

static void leave(struct browser *browser)
{
    view__free(&current(browser)->view);
    view__free(&current(browser)->row);
    browser->visits.count--;
    browser->is_stale = true;
}

void browser__close(struct browser *browser)
{
    if (!browser)
        return;
    terminal__close(browser->terminal);
    log_divert(NULL, NULL);
    array__each (message, &browser->messages) {
        fprintf(stderr, "weft: %s\n", *message);
        free(*message);
    }
    array__free(&browser->messages);
    while (browser->visits.count)
        leave(browser);
    array__free(&browser->visits);
    screen__free(&browser->screen);
    free(browser);
}

int browser__advance(struct browser *browser, bool has_ended, struct error *error)
{
    browser->has_ended = has_ended;
    if (browser->is_paused)
        return 0;
    browser->is_stale = true;
    return window__advance(browser->window, error);
}

static void move_to(struct browser *browser, size_t cursor)
{
    const row_array *rows = &browser->screen.rows;
    struct visit *visit = current(browser);
    visit->cursor = MIN(cursor, rows->count ? rows->count - 1 : 0);
    view__free(&visit->row);
    visit->follows_row = rows->count && rows->items[visit->cursor].leads_on;
    if (visit->follows_row) {
        visit->row = view__copy(&rows->items[visit->cursor].target);
        visit->is_on_heading = rows->items[visit->cursor].style == ROW_HEADING;
    }
}

static size_t distance(size_t one, size_t other)
{
    return MAX(one, other) - MIN(one, other);
}

static void update_screen(struct browser *browser)
{
    if (!browser->is_stale)
        return;
    browser->is_stale = false;
    struct visit *visit = current(browser);
    browser->options.width = terminal__width(browser->terminal);
    browser->options.height = terminal__height(browser->terminal);
    screen__free(&browser->screen);
    browser->screen = screen_of(browser->window, &visit->view, &browser->options);

    // Several rows can lead to one view.
    size_t nearest = SIZE_MAX;
    for (size_t i = 0; i < browser->screen.rows.count && visit->follows_row; i++) {
        const struct row *row = &browser->screen.rows.items[i];
        if (row->leads_on && view__equals(&row->target, &visit->row) &&
            (row->style == ROW_HEADING) == visit->is_on_heading &&
            distance(i, visit->cursor) < distance(nearest, visit->cursor))
            nearest = i;
    }
    move_to(browser, nearest == SIZE_MAX ? visit->cursor : nearest);
}

static void enter(struct browser *browser, const struct view *view)
{
    if (view__equals(view, &current(browser)->view))
        return;
    struct visit visit = { view__copy(view), .cursor = view->kind != VIEW_OVERVIEW };
    if (browser->visits.count == MAX_VISITS)
        leave(browser);
    array__push(&browser->visits, visit);
    browser->is_stale = true;
}

static size_t next_heading(const row_array *rows, size_t cursor)
{
    for (size_t step = 1; step < rows->count; step++) {
        if (rows->items[(cursor + step) % rows->count].style == ROW_HEADING)
            return (cursor + step) % rows->count;
    }
    return cursor;
}

static void save(struct browser *browser)
{
    struct buffer message = { 0 };
    struct error error;
    bool failed = browser->saver.save(browser->saver.context, &message, &error) < 0;
    char printable[sizeof(error.text)];
    take_message(browser, text_printable(failed ? error.text : buffer__text(&message), printable, sizeof(printable)));
    buffer__free(&message);
}

static bool move_cursor(struct browser *browser, enum command command)
{
    size_t cursor = current(browser)->cursor, page = terminal__height(browser->terminal);
    switch (command) {
    case COMMAND_UP:
    case COMMAND_PAGE_UP:
        move_to(browser, cursor - MIN(cursor, command == COMMAND_UP ? 1 : page));
        return true;
    case COMMAND_DOWN:
    case COMMAND_PAGE_DOWN:
        move_to(browser, cursor + (command == COMMAND_DOWN ? 1 : page));
        return true;
    case COMMAND_FIRST:
    case COMMAND_LAST:
        move_to(browser, command == COMMAND_FIRST ? 0 : SIZE_MAX);
        return true;
    case COMMAND_NEXT_SECTION:
        move_to(browser, next_heading(&browser->screen.rows, cursor));
        return true;
    default:
        return false;
    }
}

static int obey(struct browser *browser, enum command command, struct error *error)
{
    const struct visit *visit = current(browser);
    if (move_cursor(browser, command))
        return 0;
    switch (command) {
    case COMMAND_ENTER:
        if (visit->follows_row)
            enter(browser, &visit->row);
        return 0;
    case COMMAND_BACK:
        if (browser->visits.count > 1)
            leave(browser);
        return 0;
    case COMMAND_CALL_TREE:
    case COMMAND_HELP:
        enter(browser, &(struct view){ command == COMMAND_HELP ? VIEW_HELP : VIEW_CALL_TREE, visit->view.pid,
                                       .threads = visit->view.threads });
        return 0;
    case COMMAND_RANK:
        browser->options.by_total ^= true;
        browser->is_stale = true;
        return 0;
    case COMMAND_PAUSE:
        browser->is_paused ^= true;
        return browser__advance(browser, browser->has_ended, error);
    case COMMAND_SAVE:
        save(browser);
        return 0;
    case COMMAND_REDRAW:
        browser->is_stale = true;
        return 0;
    default:
        return command == COMMAND_QUIT;
    }
}

static void draw(struct browser *browser)
{
    struct visit *visit = current(browser);
    size_t height = terminal__height(browser->terminal), count = browser->screen.rows.count;
    visit->first = MIN(MIN(visit->first, visit->cursor), count - MIN(height, count));
    visit->first = MAX(visit->first, visit->cursor + 1 - MIN(height, visit->cursor + 1));

    row_array frame = { 0 };
    rows__add(&frame, ROW_PLAIN, "weft top  %s%s",
              browser->is_paused   ? "PAUSED  "
              : browser->has_ended ? "ENDED  "
                                   : "",
              browser->screen.title);
    flockfile(stderr);
    if (browser->messages.count && clock_now_ns() - browser->message_ns < MESSAGE_NS)
        rows__add(&frame, ROW_ALERT, "%s", browser->messages.items[browser->messages.count - 1]);
    else
        rows__add(&frame, ROW_FAINT,
                  "Enter go in  Left back  t rank  c call tree  Space pause  s save  ? help  q quit");
    funlockfile(stderr);
    terminal__draw(browser->terminal, &frame.items[0], &browser->screen.rows, visit->first, visit->cursor,
                   &frame.items[1]);
    rows__free(&frame);
}

int browser__step(struct browser *browser, struct error *error)
{
    // A key applies to the rows that the user saw, so the screen is brought up to date only after it.
    for (enum command command; (command = terminal__read(browser->terminal)) != COMMAND_NONE;) {
        int status = obey(browser, command, error);
        if (status)
            return status;
        update_screen(browser);
    }
    update_screen(browser);
    draw(browser);
    return 0;
}
