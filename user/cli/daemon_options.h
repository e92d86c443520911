// The command line of `weft daemon`.
#pragma once

#include "export/pyroscope.h"
#include "k8s/pod_watch.h"
#include "recorder/selection.h"

struct daemon_options {
    struct recorder_options recorder;
    struct selection_options selection;
    const char *repository;
    struct repository_limits limits;
    const char *listen;             // NULL for --listen none
    struct push_options push;       // used only if it has a URL
    struct server otlp;             // the environment can add to it
    struct pod_watch_options watch; // used only if it has a node
    const char *label_selector;     // or NULL
};

// Exits on a usage error, and after --help.
void daemon_options__parse(struct daemon_options *options, int argc, char **argv);
