// Fits a recording's options to what this user and kernel allow.
#pragma once

#include "recorder/output_writer.h"
#include "recorder/recorder.h"

// Call it once the options are parsed. It leaves out the events that the user did not name and that cannot work here,
// and lets locks, and allocations on JDK 8, come from BPF if they can. With `by_annotation`, a pod may ask for those
// even if the options do not.
void fit_to_kernel(struct recorder_options *options, bool by_annotation);
// Warns of the events that fit_to_kernel has left out, and records a gap for them.
void report_left_out(struct output_writer *output, const struct recorder_options *options);
