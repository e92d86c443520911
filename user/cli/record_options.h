// The command line of `weft record`.
#pragma once

#include "recorder/recorder.h"
#include "recorder/selection.h"

struct record_options {
    struct recorder_options recorder;
    uint64_t duration_ns; // 0 for no limit
    const char *output;

    ARRAY(const char *) processes; // the words of -p: pids and names
    bool selects;                  // targets are chosen by -a, --cgroup, --container or --pod
    struct selection_options selection;
    char **command; // or NULL
};

// Exits on a usage error. The result points into `argv`; the caller frees `processes`.
struct record_options record_options__parse(int argc, char **argv);
