// Implements `weft dump`: extracts one recording from a repository, whether or not a daemon is writing to it.
#pragma once

#include "jfr/chunk_sink.h"
#include "model/trace_ids.h"
#include "recorder/selection.h"

struct dump_request {
    const char *repository;
    uint64_t until_ns;  // since 1970; 0 for now
    uint64_t length_ns; // 0 for the whole repository
    const struct selection *selection;
    struct trace_filter ids;
};

struct dump_summary {
    uint64_t start_ns, end_ns; // the span of the chunks that contributed events
    uint64_t samples, processes, bytes;
};

// Writes nothing, and fails with -ENODATA, if no process matches. A damaged chunk is skipped with a warning.
int dump_write(const struct dump_request *request, struct chunk_sink *chunk_sink, struct dump_summary *summary,
               struct error *error);
