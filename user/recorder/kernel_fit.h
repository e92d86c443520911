// Fits a recording's options to what this user and kernel allow.
#pragma once

#include "recorder/output_writer.h"
#include "recorder/recorder.h"

// Call it once the options are parsed. It leaves out the events that the user did not name and that cannot work here,
// and lets locks come from BPF if they can, and otherwise from the agent. With `locks_by_annotation`, a pod may ask for
// locks even if the options do not.
void fit_to_kernel(struct recorder_options *options, bool locks_by_annotation);
// Warns of the events that fit_to_kernel has left out, and records a gap for them.
void report_left_out(struct output_writer *output, const struct recorder_options *options);
