// What -o names for a recording: a JFR file, a pipe, or a report that is made once the recording is complete.
#pragma once

#include "base/out_file.h"
#include "jfr/chunk_sink.h"

#define OUTPUT_HELP "weft.jfr by default; - is standard output. .html, .collapsed, .pb.gz and .txt give that report"

struct output_spec {
    const char *path;
    struct chunk_sink *chunk_sink; // until it is taken
    int scratch;                   // holds the recording behind a report; -1 for the others
    struct out_file report;        // open from the start, which keeps another weft from it
};

#define OUTPUT_SPEC_CLOSED ((struct output_spec){ .scratch = -1, .report = OUT_FILE_CLOSED })

// Borrows `path`, and leaves what is there as it is. Close the outlet whether or not this fails.
int output_spec__open(struct output_spec *spec, const char *path, enum jfr_commit commit, struct error *error);
// The caller closes it.
struct chunk_sink *output_spec__take(struct output_spec *spec);
// Once the destination is closed: writes the report, if one was named.
int output_spec__finish(struct output_spec *spec, struct error *error);
// Says what was written. `bytes` is the recording's size.
void output_spec__announce(const struct output_spec *spec, uint64_t bytes);
void output_spec__close(struct output_spec *spec);
