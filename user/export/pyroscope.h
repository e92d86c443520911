// The exporter behind --push: it sends JFR to Pyroscope's /ingest.
#pragma once

#include "export/exporter.h"

struct push_options {
    struct server server;
    const char *tenant; // or NULL
    const char *node;
    ARRAY(const char *) labels; // KEY=VALUE
};

// Checks the options, which it borrows.
int pyroscope_exporter__new(const struct push_options *options, struct exporter **result, struct error *error);
