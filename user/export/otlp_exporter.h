// The exporter behind --otlp: it sends profiles by OTLP/HTTP.
#pragma once

#include "export/exporter.h"

// `options` has what the --otlp options gave, and `node` is the Kubernetes node or NULL. Both are borrowed. Sets
// `result` to NULL if neither the options nor the environment ask for an export.
int otlp_exporter__new(const struct server *options, const char *node, struct exporter **result, struct error *error);

// See exporter_ops.read_response.
bool otlp_read_response(int status, const struct buffer *body, struct buffer *message);
