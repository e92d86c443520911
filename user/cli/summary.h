// The progress line that `weft record` shows while it runs, and the summary that it prints at the end.
#pragma once

#include "recorder/recorder.h"

// `limit_ns` is 0 if there is none.
void show_progress(const struct recorder_stats *stats, uint64_t elapsed_ns, uint64_t limit_ns);
// Returns whether the recording is known to have all that was asked for.
bool show_summary(const struct recorder_stats *stats, const struct recorder_options *options, uint64_t elapsed_ns);
