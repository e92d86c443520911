// Finds where in a repository the events of some traces or spans are, so that a dump can be of just that time.
#pragma once

#include "base/map.h"
#include "model/event.h"
#include "model/trace_ids.h"
#include "repository/chunks.h"

struct trace_search {
    const struct trace_filter *ids; // borrowed
    uint64_t from_ns, until_ns;     // where to look
    // What was found. `end_ns` is 0 if that is nothing.
    uint64_t start_ns, end_ns;
    struct map pids;
    bool has_any_id;
};

// Passes over chunks that cannot be read, of which the dump itself warns. Fails only for lack of permission.
int trace_search__run(struct trace_search *search, int dir, const chunk_starts *starts);
// Whether a dump of those traces has the event. Besides their own events, it has what describes their processes, and
// the safepoints that stopped those.
bool trace_search__wants(const struct trace_search *search, const struct event *event);
void trace_search__free(struct trace_search *search);
