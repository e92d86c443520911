// A recording must choose its form of context (see jfr_context_fields) at its start, perhaps before any process has
// loaded OpenTelemetry. This gives a finished one the form that other tools read.
#pragma once

#include <stdint.h>

// Replaces the file with one that has the context in each event, and updates `bytes`; or warns, and leaves it as it is.
// Does nothing unless the file is a regular one of that size: not to a pipe, nor to another file that has the name now.
void put_context_in_events(const char *path, uint64_t *bytes);
