// The options that `weft report` and `weft diff` share.
#pragma once

#include "cli/arguments.h"
#include "report/report.h"

struct report_request {
    struct report_options options;
    ARRAY(char *) inputs;
    word_array processes; // the words of -p
    const char *output, *format;
    bool is_excerpt; // the output is a recording
};

// Fills in `request` from the arguments, or exits.
void report_request__parse(struct report_request *request, bool compare, const char *doc, int argc, char **argv);
// Writes the report, frees the request and returns the exit status.
int report_request__run(struct report_request *request);
