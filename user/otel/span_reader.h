// Reads the span of a thread that BPF cannot read, because it stays blocked or is not mounted, and turns what either
// has copied into the context of an event.
#pragma once

#include "hotspot/jvm.h"
#include "model/context.h"

// These two fill in `span` as BPF would. The caller must see that the thread does not run meanwhile.
// For a thread with this TLS pointer. `jvm` may be NULL.
void sampled_span__read_blocked(struct sampled_span *span, const struct span_layout *layout, struct jvm *jvm,
                                const struct memory *memory, uint64_t tls);
// For a java.lang.Thread, within a transaction.
void sampled_span__read_of_object(struct sampled_span *span, const struct span_layout *layout, struct java_heap *heap,
                                  uint64_t thread);

#define NO_ROOT_KEY (-1)

// Sets `context`, which is empty if there is no span. Returns false if the ids on the heap are malformed. `root_key` is
// the index of the attribute of a thread context that holds the local root's id.
bool sampled_span__decode(const struct sampled_span *span, int root_key, struct dictionary *dict,
                          struct event_context *context);
