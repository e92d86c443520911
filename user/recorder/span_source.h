// Gives the events of one process their OpenTelemetry spans. The source finds out whether and where the process keeps
// them, and tells BPF. BPF then sends a record of the span just ahead of each sample that has one.
#pragma once

#include "otel/span_reader.h"
#include "recorder/offcpu_tracker.h"
#include "recorder/source.h"

// The functions accept NULL, which is what a recording without spans has.
struct span_source;

bool span_source__has_spans(const struct span_source *spans);
// Sets the context of a sample or a wait, which stays empty if its thread had no span. Returns false if that is
// unknown. For a wait that goes on, it is then worth asking again.
bool span_source__of_record(struct span_source *spans, const struct record *record, struct event_context *context);
// Whether the thread is still blocked, and surely no longer has the span.
bool span_source__has_ended(struct span_source *spans, const struct blocked_span *blocked);
// Within a transaction: the context of a java.lang.Thread. The caller must see that the thread does not run meanwhile.
struct event_context span_source__of_thread(struct span_source *spans, struct java_heap *heap, uint64_t thread);
