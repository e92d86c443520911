// Logging. Every message is one line on stderr, with control characters escaped. Safe on any thread.
#pragma once

#include "base/thread_errno.h"

#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, format_index + 1)))

enum log_level { LOG_LEVEL_ERROR, LOG_LEVEL_WARNING, LOG_LEVEL_INFO, LOG_LEVEL_DEBUG };

void log_set_level(enum log_level level);
bool log_enabled(enum log_level level);
PRINTF_LIKE(2) void log_line(enum log_level level, const char *format, ...);

#define log_error(...) log_line(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_line(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_line(LOG_LEVEL_DEBUG, __VA_ARGS__)

// Passes each message to `take` instead, with stderr locked, until it is called with NULL. The text has no control
// characters.
void log_divert(void (*take)(void *context, const char *text), void *context);

// Whether there has been a warning or an error, shown or not.
bool log_has_warned(void);

// Shows a line that the next one overwrites, if stderr is a terminal. Any other message erases it first.
PRINTF_LIKE(1) void log_progress(const char *format, ...);
