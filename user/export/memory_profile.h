// Encodes allocations or live objects as pprof, for Pyroscope. From JFR it would take only the number of live samples,
// and would file allocation samples under a profile type that its user interface does not list.
#pragma once

#include "base/buffer.h"
#include "model/event.h"

struct memory_profile;

// `kind` is one whose weights are bytes, and gives the sample type.
struct memory_profile *memory_profile__new(struct dictionary *dict, enum event_kind kind, uint64_t start_ns,
                                           uint64_t end_ns);
void memory_profile__add(struct memory_profile *profile, const struct event *event);
// Frees the profile, and returns its bytes.
struct buffer memory_profile__finish(struct memory_profile *profile);

// Equal for events that Pyroscope adds up into one sample.
uint64_t pyroscope_sample_key(const struct event *event);
