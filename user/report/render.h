// The entry points for making a report: choose a format, read the inputs, and write the output file.
#pragma once

#include "base/error.h"

struct out_file;
struct report_options;

// True if `path` ends in .html, .collapsed, .pb.gz, .txt or another suffix of a report.
bool report_is_format(const char *path);
// What `weft report RECORDING -o PATH` does without options. `jfr_fd` is borrowed, and read from its start.
// `output` is `path`, opened; this closes it.
int report_render(int jfr_fd, const char *path, struct out_file *output, struct error *error);

// An enum report_format, or -1.
int report_format_of_path(const char *path);
int report_format_of_name(const char *name);
// In a comparison, the first input is the one before. "-" is a standard stream.
int report_run(struct report_options *options, char *const *inputs, int input_count, const char *path,
               struct error *error);
