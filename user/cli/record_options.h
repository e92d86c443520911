// The command line of `weft record`.
#pragma once

#include "cli/targets.h"
#include "recorder/recorder.h"

struct record_options {
    struct recorder_options recorder;
    bool until_eof;
    uint64_t duration_ns; // 0 for no limit
    const char *output;

    struct targets targets;
    char **command; // or NULL
};

// Exits on a usage error. The result points into `argv`; the caller frees `targets`.
struct record_options record_options__parse(int argc, char **argv);
