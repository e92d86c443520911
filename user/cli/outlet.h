// What -o names for a recording: a JFR file, a pipe, or a report that is made once the recording is complete.
#pragma once

#include "jfr/destination.h"
#include "jfr/output.h"

#define OUTPUT_HELP "weft.jfr by default; - is standard output. .html, .collapsed, .pb.gz and .txt give that report"

struct outlet {
    const char *path;
    struct jfr_destination *destination; // until it is taken
    int scratch;                         // holds the recording behind a report; -1 for the others
    struct output report;                // open from the start, which keeps another weft from it
};

#define OUTLET_CLOSED ((struct outlet){ .scratch = -1, .report = OUTPUT_CLOSED })

// Borrows `path`, and leaves what is there as it is. Close the outlet whether or not this fails.
int outlet__open(struct outlet *outlet, const char *path, enum jfr_commit commit, struct error *error);
// The caller closes it.
struct jfr_destination *outlet__take(struct outlet *outlet);
// Once the destination is closed: writes the report, if one was named.
int outlet__finish(struct outlet *outlet, struct error *error);
// Says what was written. `bytes` is the recording's size.
void outlet__announce(const struct outlet *outlet, uint64_t bytes);
void outlet__close(struct outlet *outlet);
