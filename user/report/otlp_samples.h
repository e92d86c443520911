// Gathers a report's events for OTLP. A series adds up what OTLP keeps apart: processes, spans, and the times of CPU
// samples.
#pragma once

#include "report/series.h"

struct otlp_process {
    struct process_info info;       // zeroed for the events of other tools, which name no process
    ARRAY(struct label) attributes; // what the application tells OpenTelemetry of itself, such as service.name
};

struct otlp_sample {
    const struct otlp_process *process;
    const struct series *series;
    struct bucket bucket;
    struct event_context context;
    uint64_t scale;           // the series' when `bucket` was last added to
    ARRAY(uint64_t) times_ns; // of CPU samples, if they have times
};

// A zeroed one is empty.
struct otlp_samples {
    ARRAY(struct otlp_sample) all;
    struct map positions; // a sample's key -> 1 + its index
    struct map processes; // by process__key
};

// `bucket` is what the event has added to `series`.
void otlp_samples__add(struct otlp_samples *samples, const struct series *series, const struct bucket *bucket,
                       const struct event *event);
void otlp_samples__add_setting(struct otlp_samples *samples, const struct event *setting);
// Call it after the last event. Drops the samples without a value, and those that -e `kind` leaves out unless that is
// NULL. Sorts the rest by container, process and series, in an order that depends on the input alone.
void otlp_samples__finish(struct otlp_samples *samples, const char *kind);
void otlp_samples__free(struct otlp_samples *samples);
