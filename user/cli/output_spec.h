// The output that -o names for a recording: a JFR file, a pipe, or a report. For a report, the recording goes to an
// unnamed temporary file, and the report is made from it at the end.
#pragma once

#include "base/out_file.h"
#include "jfr/chunk_sink.h"

#define OUTPUT_HELP "weft.jfr by default; - is standard output. .html, .collapsed, .pb.gz and .txt give that report"

struct output_spec {
    const char *path;
    struct chunk_sink *chunk_sink; // until it is taken
    int scratch;                   // holds the recording behind a report; -1 for the others
    struct out_file report;        // opened at the start, which locks it against another weft
};

#define OUTPUT_SPEC_CLOSED ((struct output_spec){ .scratch = -1, .report = OUT_FILE_CLOSED })

// Borrows `path`, and does not yet change a file that is there. Call output_spec__close whether or not this fails.
int output_spec__open(struct output_spec *spec, const char *path, enum jfr_commit commit, struct error *error);
// Hands the chunk sink over to the caller, who closes it.
struct chunk_sink *output_spec__take(struct output_spec *spec);
// Call it after the chunk sink is closed. Writes the report, if one was named.
int output_spec__finish(struct output_spec *spec, struct error *error);
// Says what was written. `bytes` is the recording's size.
void output_spec__announce(const struct output_spec *spec, uint64_t bytes);
void output_spec__close(struct output_spec *spec);
