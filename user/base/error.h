// An error message, passed up to the caller that decides how to show it. The text names the object, the cause and the
// next step: "pid 4121: attach is disabled; restart the JVM with -agentpath".
#pragma once

#include <errno.h>

#include "base/log.h"

struct error {
    char text[1024];
};

PRINTF_LIKE(2) void error__format(struct error *error, const char *format, ...);

// Sets the text and yields -code, so that a failing path is one statement. `%m` describes `code`.
#define error__set(error, code, ...)       \
    ({                                     \
        int code_ = (code);                \
        errno = code_;                     \
        error__format(error, __VA_ARGS__); \
        code_ > 0 ? -code_ : -EINVAL;      \
    })
