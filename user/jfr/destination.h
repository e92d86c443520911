// Where a recording's pieces go. Its functions may block, so a recorder calls them on a worker, in order.
#pragma once

#include "base/error.h"
#include "jfr/writer.h"

struct jfr_destination {
    // An error ends the recording; what was written before stays readable. JFR_CHUNK_LOST asks for a new chunk: the
    // destination had to give up the open one, and ignores the rest of its pieces.
    int (*write)(struct jfr_destination *destination, const struct jfr_piece *piece, struct error *error);
    // Frees it.
    int (*close)(struct jfr_destination *destination, struct error *error);
};

#define JFR_CHUNK_LOST 1

// A file that is a valid recording after each piece and is private to its owner, or a pipe ("-" is standard output)
// that gets whole chunks. An existing file is left as it is until the first piece arrives.
int jfr_file__open(const char *path, struct jfr_destination **destination, struct error *error);
