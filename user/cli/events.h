// The options that say what to record, shared by `record` and `daemon`.
#pragma once

#include <argp.h>

#include "recorder/recorder.h"

// An argp child. Its input is a struct recorder_options that holds the defaults.
extern const struct argp events_parser;
