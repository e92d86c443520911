// The options that `weft report` and `weft diff` share.
#pragma once

#include "cli/arguments.h"
#include "report/report.h"

struct report_request {
    struct report_options options;
    ARRAY(char *) inputs;
    const char *output, *format;
};

// Fills in `request` from the arguments, or exits.
void report_request__parse(struct report_request *request, const char *operands, const char *doc, int argc,
                           char **argv);
// Writes the report, frees the request and returns the exit status.
int report_request__run(struct report_request *request);
