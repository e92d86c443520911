// Formats a wait's system call, and the file or socket that it blocked on, as text.
#pragma once

#include <stddef.h>

#include "bpf/records.h"

struct wait_text {
    char text[2 * PATH_BYTES];
};

// Returns a name such as "fsync", or an empty string for a negative number.
struct wait_text system_call_text(__s64 number);
// Returns "/var/db/shop.db", "tcp 127.0.0.1:8080 -> 127.0.0.1:51234", "pipe:[4711]", or an empty string for none.
struct wait_text open_object__text(const struct open_object *object);
