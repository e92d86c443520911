#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"

#define ERASE_LINE "\r\033[K"

static enum log_level threshold = LOG_LEVEL_INFO;
static bool progress_shown; // guarded by stderr's lock
static atomic_bool has_warned;
static struct {
    void (*take)(void *context, const char *text);
    void *context;
} diversion; // guarded by stderr's lock

void log_set_level(enum log_level level)
{
    threshold = level;
}

bool log_enabled(enum log_level level)
{
    return level <= threshold;
}

void log_divert(void (*take)(void *context, const char *text), void *context)
{
    flockfile(stderr);
    diversion.take = take;
    diversion.context = context;
    funlockfile(stderr);
}

bool log_has_warned(void)
{
    return has_warned;
}

void log_line(enum log_level level, const char *format, ...)
{
    static const char *const prefixes[] = { "", "warning: ", "", "debug: " };
    if (level <= LOG_LEVEL_WARNING)
        has_warned = true;
    if (!log_enabled(level))
        return;

    int saved_errno = errno;
    char raw[2048], shown[4096];
    va_list arguments;
    va_start(arguments, format);
    size_t start = stpcpy(raw, prefixes[level]) - raw;
    vsnprintf(raw + start, sizeof(raw) - start, format, arguments);
    va_end(arguments);
    text_printable(raw, shown, sizeof(shown));

    flockfile(stderr);
    if (diversion.take)
        diversion.take(diversion.context, shown);
    else
        fprintf(stderr, "%sweft: %s\n", progress_shown ? ERASE_LINE : "", shown);
    progress_shown = false;
    funlockfile(stderr);
    errno = saved_errno;
}

void log_progress(const char *format, ...)
{
    struct winsize terminal;
    if (!log_enabled(LOG_LEVEL_INFO) || ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) != 0)
        return;

    char raw[256], shown[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);

    // A line that wraps cannot be overwritten.
    size_t room = terminal.ws_col > 0 && terminal.ws_col < sizeof(shown) ? terminal.ws_col : sizeof(shown);
    flockfile(stderr);
    fprintf(stderr, ERASE_LINE "%s", text_printable(raw, shown, room));
    progress_shown = true;
    funlockfile(stderr);
}
