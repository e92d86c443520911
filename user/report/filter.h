// The filters of a report: by time, process, pod, thread, label, state, duration and frame. A zeroed filter lets every
// event pass.
#pragma once

#include <regex.h>

#include "base/error.h"
#include "base/map.h"
#include "model/event.h"
#include "report/frame_names.h"

// The time that was given to --from or --to.
struct time_spec {
    bool is_set, is_absolute; // else it counts from the recording's start
    uint64_t ns;
};

struct period {
    uint64_t from_ns, to_ns;
};

struct pattern {
    const char *text;
    bool is_plain; // matched as a substring only; `regex` is unused
    regex_t regex;
};

struct label_pattern {
    const char *key, *value; // the value is a shell pattern
};

// An event must pass every list that is not empty, and passes a list if it matches any item. The strings are borrowed.
struct filter {
    struct time_spec from, to;
    ARRAY(uint32_t) pids;
    ARRAY(const char *) pods, threads;  // shell patterns; for a thread also its tid
    ARRAY(struct label_pattern) labels; // each key that is listed must match one of its patterns
    unsigned states;                    // a bit for each thread_state
    uint64_t min_duration_ns;
    ARRAY(struct pattern *) includes, excludes;

    struct map verdicts; // cached results, by the address of an interned object
};

int filter__add_pattern(struct filter *filter, bool include, const char *text, struct error *error);
void filter__free(struct filter *filter);

// Whether it selects among the objects of one allocation site, whose totals over time then do not apply.
static inline bool filter__divides_sites(const struct filter *filter)
{
    return filter->threads.count || filter->labels.count;
}

bool filter__is_empty(const struct filter *filter);
struct period filter__period(const struct filter *filter, uint64_t origin_ns);
bool filter__wants_process(struct filter *filter, const struct process *process);
// Applies every filter but the time range. `detail` is the frame that the report adds to the event's stack, or NULL.
bool filter__wants(struct filter *filter, struct frame_names *naming, const struct event *event,
                   const struct frame *detail);
