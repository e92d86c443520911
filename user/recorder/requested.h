// Lists, for people, of the kinds of event that a recording was asked for and of those that it got.
#pragma once

#include "recorder/recorder.h"

// Appends the names of the kinds that `options` ask for, as in "cpu, lock, page-faults". With `stats`, it lists only
// those of which no event was recorded.
void list_requested(struct buffer *list, const struct recorder_options *options, const struct recorder_stats *stats);
// Appends "12 CPU samples, 1 park". With `options`, it also lists the kinds that were asked for and have no events.
void list_event_counts(struct buffer *list, const struct recorder_stats *stats, const struct recorder_options *options);
