// The filters of a report: by time, process, pod, thread, label, trace, state, duration and frame. A zeroed filter lets
// every event pass.
#pragma once

#include <regex.h>

#include "base/error.h"
#include "base/map.h"
#include "model/event.h"
#include "model/trace_ids.h"
#include "report/frame_names.h"

// The time that was given to --from or --to.
struct time_spec {
    bool is_set, is_absolute; // else it counts from the recording's start
    uint64_t ns;
    const char *time_of_day; // if not NULL, this text stands for `ns`, and the recording gives its date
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

// An option as it was typed. The filter owns `value`.
struct given_option {
    const char *name; // the long one, without its dashes
    char *value;
};

// An event must pass every list that is not empty, and passes a list if it matches any item. The strings are borrowed.
struct filter {
    struct time_spec from, to;
    ARRAY(uint32_t) pids;
    word_array programs;                // main classes, jars or programs; these and `pids` are one list
    ARRAY(const char *) pods, threads;  // shell patterns; for a thread also its tid
    ARRAY(struct label_pattern) labels; // each key that is listed must match one of its patterns
    struct trace_filter ids;
    unsigned states; // a bit for each thread_state
    uint64_t min_duration_ns;
    ARRAY(struct pattern *) includes, excludes;

    ARRAY(struct given_option) given; // all of the above, for a report that must say what it leaves out

    uint64_t input_end_ns;                      // see filter__measure_input; 0 if unknown
    ARRAY(const struct symbol *) programs_seen; // the names of the processes that were asked about, each once
    struct map verdicts;                        // cached results, by the address of an interned object
};

int filter__add_pattern(struct filter *filter, bool include, const char *text, struct error *error);
void filter__free(struct filter *filter);

// Whether it selects among the objects of one allocation site, whose totals over time then do not apply.
static inline bool filter__divides_sites(const struct filter *filter)
{
    return filter->threads.count || filter->labels.count || !trace_filter__is_empty(&filter->ids);
}

// Whether it selects by nothing but time, process and thread.
static inline bool filter__keeps_whole_threads(const struct filter *filter)
{
    return !filter->labels.count && !filter->states && !filter->min_duration_ns && !filter->includes.count &&
           !filter->excludes.count && trace_filter__is_empty(&filter->ids);
}

bool filter__is_empty(const struct filter *filter);
// Call it with a recording before filter__period. If a time of day needs a date, this finds out when the recording
// ends, unless it comes through a pipe.
void filter__measure_input(struct filter *filter, int fd);
// Call it after the last event. Warns of names that no process had, and of times of day far outside the recording.
void filter__warn_of_misses(const struct filter *filter, uint64_t origin_ns);
struct period filter__period(const struct filter *filter, uint64_t origin_ns);
struct jfr_chunk;
// How late an event of the chunk may be. A final snapshot is taken after its recording has ended, and belongs to any
// period that reaches that end.
uint64_t period__last_event_ns(struct period period, const struct jfr_chunk *chunk);
bool filter__wants_process(struct filter *filter, const struct process *process);
// Applies every filter but the time range. `detail` is the frame that the report adds to the event's stack, or NULL.
bool filter__wants(struct filter *filter, struct frame_names *naming, const struct event *event,
                   const struct frame *detail);
