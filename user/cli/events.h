// The options that say what to record, shared by `record` and `daemon`.
#pragma once

#include <argp.h>

#include "recorder/recorder.h"

#define DEFAULT_WAIT_NS (10 * MILLISECOND)
#define ANY_KERNEL_HELP "Run on a kernel version that BPF can hang, if yours has the fix backported"

// An argp child. Its input is a struct recorder_options that holds the defaults.
extern const struct argp events_parser;

// Parses the value of -F, which it may change, or exits with a usage error.
uint32_t frequency_option(char *text);
