// The daemon's metrics, in Prometheus's text format. Each function appends those of one part.
#pragma once

#include "export/exporter.h"
#include "k8s/pods.h"
#include "recorder/recorder.h"

void metrics_put_process(struct buffer *out);
void metrics_put_recorder(struct buffer *out, const struct recorder_stats *stats);
void metrics_put_repository(struct buffer *out, const struct repository_state *state);
void metrics_put_exporter(struct buffer *out, const struct export_totals *totals);
void metrics_put_pods(struct buffer *out, struct pods *pods);
