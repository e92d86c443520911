// A finished recording as a report, in one call: what `weft report RECORDING -o PATH` does without options.
#pragma once

#include "base/error.h"

// True if `path` ends in .html, .collapsed, .pb.gz, .txt or another suffix of a report.
bool report_is_format(const char *path);
// Fails, with the cause and a remedy, if report_render could not write `path`. Leaves it as it is.
int report_check_output(const char *path, struct error *error);
// `jfr_fd` is borrowed, and read from its start.
int report_render(int jfr_fd, const char *path, struct error *error);
