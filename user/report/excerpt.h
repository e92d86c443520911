// For `weft report -o cut.jfr`: copies the events that pass the filters into a recording of their own.
#pragma once

#include "jfr/chunk_sink.h"
#include "report/filter.h"

struct excerpt_summary {
    uint64_t recorded_ns, samples, bytes;
};

// The filters may be of time, processes, pods, threads and labels. "-" is standard input. Writes nothing, and fails
// with -ENODATA, if no sample passes.
int excerpt_write(struct filter *filter, char *const *inputs, size_t input_count, struct chunk_sink *chunk_sink,
                  struct excerpt_summary *summary, struct error *error);
