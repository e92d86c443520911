// Options that people know from async-profiler and perf, and that weft spells differently. Each is a usage error that
// says what to write instead.
#pragma once

#include <argp.h>

// These are argp children without an input, and add nothing to --help.
extern const struct argp recording_habits, report_habits;
