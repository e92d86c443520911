// Decides which chunks are safe from eviction because an incident needs them. The decision follows from the chunks and
// the incidents alone, so a new daemon comes to the same one.
#pragma once

#include "repository/incidents.h"

struct stored_chunk {
    uint64_t start_ns, end_ns, bytes;
    bool is_pinned;
};

typedef ARRAY(struct stored_chunk) stored_chunk_array; // oldest first

struct pin_limits {
    uint64_t bytes;
    uint64_t oldest_ns; // an incident before this time pins nothing
};

// Sets `is_pinned` of every chunk, and returns the size of those that are.
uint64_t pins_choose(stored_chunk_array *chunks, const struct incident_list *incidents, struct pin_limits limits);
// Removes the incidents before `open_ns` of which no chunk is left, and the least important beyond MAX_INCIDENTS.
// Returns whether there were any.
bool pins_prune(const stored_chunk_array *chunks, struct incident_list *incidents, struct pin_limits limits,
                uint64_t open_ns);
