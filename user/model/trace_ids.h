// Trace and span ids as people see them: their text, and the selection that --trace and --span make.
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "model/context.h"

struct id_text {
    char text[33];
};

struct id_text format_trace_id(uint64_t hi, uint64_t lo); // 32 hexadecimal digits
struct id_text format_span_id(uint64_t id);               // 16

// Reads exactly 16 hexadecimal digits, in either case, that lie `stride` bytes apart.
bool parse_id_digits(const char *digits, size_t stride, uint64_t *id);

struct trace_id {
    uint64_t hi, lo;
    bool is_short; // only `lo` was given, as Zipkin and Datadog show it
};

// An event must match one item of each list that is not empty. A zeroed filter lets every event pass.
struct trace_filter {
    ARRAY(struct trace_id) traces;
    ARRAY(uint64_t) spans;
    bool has_parent_id; // one of `spans` came from a traceparent
};

// Each takes an id, or a W3C traceparent with or without the header's name.
int trace_filter__add_trace(struct trace_filter *filter, const char *text, struct error *error);
int trace_filter__add_span(struct trace_filter *filter, const char *text, struct error *error);
void trace_filter__free(struct trace_filter *filter);

static inline bool trace_filter__is_empty(const struct trace_filter *filter)
{
    return !filter->traces.count && !filter->spans.count;
}

// The id of a local root span also selects the events of the spans below it.
bool trace_filter__wants(const struct trace_filter *filter, const struct event_context *context);
// Why the filter may have selected nothing, and what to do. `has_ids` is whether any event had a trace id.
const char *trace_filter__advice(const struct trace_filter *filter, bool has_ids);
