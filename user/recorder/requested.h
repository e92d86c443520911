// The kinds of event that a recording was asked for.
#pragma once

#include "recorder/recorder.h"

bool is_requested(enum event_kind kind, const struct recorder_options *options);
// Appends their names, as in "cpu, lock, page-faults". With a tally, only those of which it has no event.
void list_requested(struct buffer *list, const struct recorder_options *options, const struct recorder_stats *stats);
