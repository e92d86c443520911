// Cuts one recording out of a repository, whether or not a daemon is writing to it.
#pragma once

#include "jfr/chunk_sink.h"
#include "recorder/selection.h"

struct dump_request {
    const char *repository;
    uint64_t until_ns;  // since 1970; 0 for the present
    uint64_t length_ns; // 0 for all that there is
    const struct selection *selection;
};

struct dump_summary {
    uint64_t start_ns, end_ns; // of the chunks that had something
    uint64_t samples, processes, bytes;
};

// Writes nothing, and fails with -ENODATA, if no process fits. A damaged chunk is left out with a warning.
int dump_write(const struct dump_request *request, struct chunk_sink *chunk_sink, struct dump_summary *summary,
               struct error *error);
