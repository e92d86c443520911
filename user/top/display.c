#include "top/display.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/workers.h"

#define SNAPSHOT_ROWS 45
#define REDRAW_MS 1000 // so that a message goes away even when no chunk comes

struct display {
    struct history *history;
    struct display_options options;
    struct window *window;
    struct browser *browser; // NULL for snapshots
    uint64_t printed_ns;

    pthread_t thread;
    atomic_bool must_end, has_ended;
    int err;
    struct error error;
};

// Returns 1 if the reader has gone, as `head` does.
static int print_snapshot(struct display *display)
{
    int err = window__advance(display->window, &display->error);
    uint64_t end_ns = window__period(display->window).to_ns;
    // A recording's last chunk can be very short.
    if (err < 0 || end_ns < display->printed_ns + SECOND / 2)
        return err;
    struct screen screen = screen_of(display->window, &(struct view){ 0 }, &display->options.screen);
    struct buffer text = { 0 };
    buffer__printf(&text, "%sweft top  %s\n", display->printed_ns ? "\n" : "", screen.title);
    array__each (row, &screen.rows) {
        int length = (int)strlen(row->text);
        while (length && row->text[length - 1] == ' ')
            length--;
        buffer__printf(&text, "%s%.*s\n", row->style == ROW_HEADING ? "\n" : "", length, row->text);
    }
    display->printed_ns = end_ns;
    err = file_write_all(STDOUT_FILENO, text.bytes, text.size);
    buffer__free(&text);
    screen__free(&screen);
    if (err == 0 || err == -EPIPE)
        return err == -EPIPE;
    return error__set(&display->error, -err, "cannot write standard output: %m");
}

// Returns 0 to go on, 1 to end, or -errno.
static int step(struct display *display)
{
    struct pollfd watched[] = { { .fd = history__wake_fd(display->history), .events = POLLIN },
                                { .fd = display->browser ? STDIN_FILENO : -1, .events = POLLIN } };
    poll(watched, COUNT_OF(watched), display->browser ? REDRAW_MS : -1);
    bool has_changed = eventfd_read(watched[0].fd, &(eventfd_t){ 0 }) == 0, must_end = display->must_end;
    if (!display->browser) {
        int status = print_snapshot(display);
        return status ? status : must_end;
    }
    if (must_end || watched[1].revents & (POLLHUP | POLLERR | POLLNVAL))
        return 1;
    int err = has_changed
                  ? browser__advance(display->browser, history__state(display->history).has_ended, &display->error)
                  : 0;
    return err ? err : browser__step(display->browser, &display->error);
}

static sigset_t terminal_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGWINCH);
    sigaddset(&set, SIGTSTP);
    return set;
}

static void *run(void *argument)
{
    struct display *display = argument;
    sigset_t signals = terminal_signals();
    int status = 0;
    if (display->browser) {
        // In the background, the job must stop when it reads or sets up the terminal.
        sigaddset(&signals, SIGTTIN);
        sigaddset(&signals, SIGTTOU);
        pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
        status = browser__step(display->browser, &display->error);
    }
    while (status == 0)
        status = step(display);
    browser__close(display->browser);
    display->err = status < 0 ? status : 0;
    display->has_ended = true;
    return NULL;
}

int display__start(struct history *history, const struct display_options *options, struct display **result,
                   struct error *error)
{
    struct display *display = mem_new(struct display);
    display->history = history;
    display->options = *options;
    display->options.screen.height = SNAPSHOT_ROWS;
    int err = window__new(history, options->window_ns, &display->window, error);
    if (!err && options->is_interactive) {
        sigset_t signals = terminal_signals();
        pthread_sigmask(SIG_BLOCK, &signals, NULL);
        err = browser__open(display->window, &options->screen, options->saver, &display->browser, error);
    }
    if (!err && (err = thread_start(&display->thread, "weft-display", run, display)) < 0)
        err = error__set(error, -err, "cannot start a thread: %m; raise the limit on processes");
    if (!err) {
        *result = display;
        return 0;
    }
    browser__close(display->browser);
    window__free(display->window);
    free(display);
    return err;
}

bool display__has_ended(const struct display *display)
{
    return display->has_ended;
}

int display__finish(struct display *display, struct error *error)
{
    if (!display)
        return 0;
    display->must_end = true;
    eventfd_write(history__wake_fd(display->history), 1);
    pthread_join(display->thread, NULL);
    int err = display->err;
    if (err)
        *error = display->error;
    window__free(display->window);
    free(display);
    return err;
}
