// Implements `weft dump`: extracts one recording from a repository, whether or not a daemon is writing to it.
#pragma once

#include "jfr/chunk_sink.h"
#include "model/trace_ids.h"
#include "recorder/selection.h"
#include "repository/chunks.h"

struct dump_request {
    const char *repository;
    uint64_t until_ns;  // since 1970; 0 for now
    uint64_t length_ns; // 0 for the whole repository
    const struct selection *selection;
    struct trace_filter ids;
    pid_t pid; // only this one of the selected processes; 0 for all
};

struct dump_summary {
    uint64_t start_ns, end_ns; // the span of the chunks that contributed events
    uint64_t samples, processes, bytes;
};

// Lists the chunks, and returns the directory's descriptor or -errno.
int dump_open_repository(const char *path, chunk_starts *starts, struct error *error);
// Writes nothing, and fails with -ENODATA, if no process matches. A damaged chunk is skipped with a warning.
int dump_write(const struct dump_request *request, struct chunk_sink *chunk_sink, struct dump_summary *summary,
               struct error *error);
