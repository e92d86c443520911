// A file that the user named for a recording or a report. It is opened early, so that a mistake shows before any
// work is done, and changed only when there is something to put into it.
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct output {
    int fd;
    char *name;     // for messages
    bool is_file;   // a regular file of our own opening, which may be rewritten in place
    bool is_unused; // it did not exist before, and has not been begun
};

// "-" is standard output. A new file is private, and belongs to the user behind sudo if there is one.
// A file that another weft has open is refused.
int output__open(struct output *output, const char *path, struct error *error);
// Empties it.
int output__begin(struct output *output, struct error *error);
// Describes a failed write, with a remedy, and returns `status`, a negative errno.
int output__fail(const struct output *output, int status, struct error *error);
// Removes a new file that was never begun.
int output__close(struct output *output, struct error *error);
