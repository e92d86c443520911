// A file that the user named for a recording or a report. It is opened early, so that a mistake shows before any
// work is done. What it held stays whole until a draft of the new content is complete.
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct output {
    int fd;         // to write to
    char *name;     // for messages
    bool is_file;   // a regular file of our own opening, which may be rewritten in place
    bool is_unused; // it did not exist before, and nothing has been committed
    bool is_committed;

    // While `fd` is a draft.
    int old_fd;
    char *real_path; // NULL if the old file cannot be renamed over, and will be overwritten
};

#define OUTPUT_CLOSED { .fd = -1, .old_fd = -1 }

// "-" is standard output. A new file is private, and belongs to the user behind sudo if there is one.
// A file that another weft has open is refused.
int output__open(struct output *output, const char *path, struct error *error);
// Puts what has been written in the place of the old content. From then on `fd` is the named file.
int output__commit(struct output *output, struct error *error);
// A descriptor of the file that will have the name after the commit.
int output__final_fd(const struct output *output);
// Describes a failed write, with a remedy, and returns `status`, a negative errno.
int output__fail(const struct output *output, int status, struct error *error);
// Without a commit, it leaves the name as it found it.
int output__close(struct output *output, struct error *error);
