// An output file that the user named, for a recording or a report. It is opened early, so that a bad path shows before
// any work is done. If it has content, the new content goes to a temporary file, and replaces the old only on commit.
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct out_file {
    int fd;         // to write to
    char *name;     // for messages
    bool is_file;   // a regular file that weft opened itself, and so may seek in and rewrite
    bool is_unused; // weft created it, and nothing has been committed
    bool is_committed;

    // These two are set while `fd` is a temporary file.
    int old_fd;
    char *real_path; // NULL if the old file cannot be renamed over, and will be overwritten
};

#define OUT_FILE_CLOSED { .fd = -1, .old_fd = -1 }

// "-" is standard output. A new file has mode 0600, and belongs to the sudo user if there is one. A file that another
// weft has open is refused.
int out_file__open(struct out_file *output, const char *path, struct error *error);
// Replaces the old content with what has been written. From then on `fd` is the named file.
int out_file__commit(struct out_file *output, struct error *error);
// Returns a descriptor of the file that will have the name after the commit.
int out_file__final_fd(const struct out_file *output);
// Describes a failed write, with a remedy, and returns `err`, a negative errno.
int out_file__fail(const struct out_file *output, int err, struct error *error);
// Without a commit, the named file is left as it was found.
int out_file__close(struct out_file *output, struct error *error);
