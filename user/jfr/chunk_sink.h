// The interface to which a recording's JFR flushes are written, and its implementation for a file or pipe. The
// functions may block, so they are called on a worker, in order.
#pragma once

#include "base/error.h"
#include "jfr/writer.h"

struct chunk_sink {
    // An error ends the recording; what was written before stays readable. JFR_CHUNK_LOST asks for a new chunk: the
    // sink had to give up the open one, and ignores its remaining flushes.
    int (*write)(struct chunk_sink *chunk_sink, const struct jfr_flush *flush, struct error *error);
    // Frees it.
    int (*close)(struct chunk_sink *chunk_sink, struct error *error);
};

#define JFR_CHUNK_LOST 1

// When a file begins to hold the new recording. Until then an existing one is left as it is.
enum jfr_commit { JFR_COMMIT_EACH_FLUSH, JFR_COMMIT_AT_END };

// Opens a file that is private to its owner and, once committed, a valid recording after each flush; or a pipe ("-" is
// standard output), which gets whole chunks.
int jfr_file__open(const char *path, enum jfr_commit commit, struct chunk_sink **chunk_sink, struct error *error);
