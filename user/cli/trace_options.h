// --trace and --span, which several commands have.
#pragma once

#include "model/trace_ids.h"

#define TRACE_HELP "Only this OpenTelemetry trace: its id, or a traceparent header"
#define SPAN_HELP "Only this span; a request's outermost span also selects those below it"

// Both end weft with a usage error if `text` is no such id.
void trace_option(struct trace_filter *filter, const char *text);
void span_option(struct trace_filter *filter, const char *text);
