// What a thread was working on when an event happened: its trace and span, and labels.
//
// The ids have a new value for nearly every request, so they are stored in the event and never interned. Labels have
// few values, so each set of them is interned once, and reports can group and filter by it.
#pragma once

#include "model/dictionary.h"

// Each member is 0 or NULL if it is unknown.
struct event_context {
    // OpenTelemetry's ids: 16 hexadecimal digits read as one number. `trace_id_hi` is the first half of the trace id.
    uint64_t trace_id_hi, trace_id_lo, span_id;
    const struct label_set *labels;
    uint64_t root_span_id; // of the local root: the outermost span of the trace in this process
};

static inline bool event_context__has_trace(const struct event_context *context)
{
    return context->trace_id_hi | context->trace_id_lo;
}

static inline bool event_context__is_set(const struct event_context *context)
{
    return context->trace_id_hi | context->trace_id_lo | context->span_id | (uintptr_t)context->labels;
}

static inline bool event_context__equals(const struct event_context *a, const struct event_context *b)
{
    return a->span_id == b->span_id && a->trace_id_hi == b->trace_id_hi && a->trace_id_lo == b->trace_id_lo &&
           a->labels == b->labels && a->root_span_id == b->root_span_id;
}

// These limits keep the text of a whole set within one symbol.
#define MAX_LABELS 16
#define MAX_LABEL_KEY_BYTES 60
#define MAX_LABEL_VALUE_BYTES 190

// Returns `labels`, which may be NULL, with `key` added or replaced. Both strings may hold any bytes, and are cut to
// the limits. A line break in either, or an = in the key, becomes an underscore. Returns `labels` unchanged if the key
// is empty, or if it is new and the set is full.
const struct label_set *dictionary__with_label(struct dictionary *dict, const struct label_set *labels, const char *key,
                                               const char *value);
// The set that has `text` as its label_set.text. Ignores lines without an =, and returns NULL if no label is left.
const struct label_set *dictionary__parse_labels(struct dictionary *dict, const char *text);

// The labels that hold the names of the current span and of the local root.
#define LABEL_SPAN_NAME "span_name"
#define LABEL_ENDPOINT "endpoint"
// A set of those two. A name that is empty is left out.
const struct label_set *dictionary__span_labels(struct dictionary *dict, const char *span_name, const char *endpoint);

// Returns the value of `key`, or NULL. `labels` may be NULL.
const struct symbol *label_set__find(const struct label_set *labels, const char *key);
