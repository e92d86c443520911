// A file that the user named for a recording or a report. It is opened early, so that a mistake shows before any
// work is done. What it held stays whole until a draft of the new content is complete.
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct out_file {
    int fd;         // to write to
    char *name;     // for messages
    bool is_file;   // a regular file of our own opening, which may be rewritten in place
    bool is_unused; // it did not exist before, and nothing has been committed
    bool is_committed;

    // While `fd` is a draft.
    int old_fd;
    char *real_path; // NULL if the old file cannot be renamed over, and will be overwritten
};

#define OUT_FILE_CLOSED { .fd = -1, .old_fd = -1 }

// "-" is standard output. A new file is private, and belongs to the user behind sudo if there is one.
// A file that another weft has open is refused.
int out_file__open(struct out_file *output, const char *path, struct error *error);
// Puts what has been written in the place of the old content. From then on `fd` is the named file.
int out_file__commit(struct out_file *output, struct error *error);
// A descriptor of the file that will have the name after the commit.
int out_file__final_fd(const struct out_file *output);
// Describes a failed write, with a remedy, and returns `status`, a negative errno.
int out_file__fail(const struct out_file *output, int status, struct error *error);
// Without a commit, it leaves the name as it found it.
int out_file__close(struct out_file *output, struct error *error);
