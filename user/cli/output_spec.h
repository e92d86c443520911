// The output that -o names for a recording: a JFR file, a pipe, or a report. For a report, the recording goes to a
// temporary file, and the report is made from it at the end.
#pragma once

#include "base/cleanup_helper.h"
#include "base/out_file.h"
#include "jfr/chunk_sink.h"

#define OUTPUT_PATTERN_HELP "%p is the pid, and %t the date and time"
#define OUTPUT_HELP                                                                                   \
    "weft.jfr by default; - is standard output. .html, .collapsed, .pb.gz, .otlp and .txt give that " \
    "report. " OUTPUT_PATTERN_HELP

struct output_spec {
    char *path;
    struct chunk_sink *chunk_sink; // until it is taken
    int scratch;                   // holds the recording behind a report; -1 for the others
    struct out_file report;        // opened at the start, which locks it against another weft
    char *scratch_dir;             // empty, or it ends in a slash
    char *kept_path;               // the name of `scratch`, if it has one
    bool keeps_recording;          // its report has failed
    struct cleanup_helper guard;
};

#define OUTPUT_SPEC_CLOSED ((struct output_spec){ .scratch = -1, .report = OUT_FILE_CLOSED })

// Replaces %p by `pid`, %t by the local date and time, and %% by %, as async-profiler does. Fails for %p if `pid` is 0.
// The caller frees `*path`.
int output_path_expand(const char *pattern, pid_t pid, char **path, struct error *error);

// Does not yet change a file that is there. With JFR_COMMIT_EACH_FLUSH, the recording behind a report has a name until
// the report is written, so that it outlasts a killed weft. Call output_spec__close whether or not this fails.
int output_spec__open(struct output_spec *spec, const char *pattern, pid_t pid, enum jfr_commit commit,
                      struct error *error);
// Hands the chunk sink over to the caller, who closes it.
struct chunk_sink *output_spec__take(struct output_spec *spec);
// Call it after the chunk sink is closed. Writes the report, if one was named.
int output_spec__finish(struct output_spec *spec, struct error *error);
// In place of that, if the recording could not be finished. Keeps what there is of it.
void output_spec__abandon(struct output_spec *spec);
// Says what was written. `bytes` is the recording's size.
void output_spec__announce(const struct output_spec *spec, uint64_t bytes);
void output_spec__close(struct output_spec *spec);
