// A series: the events of one kind, aggregated into buckets by stack, thread and labels. Its size depends on
// the number of distinct buckets, and not on the number of events.
#pragma once

#include "base/map.h"
#include "base/units.h"
#include "model/event.h"
#include "report/frame_names.h"

#define FRACTION_SCALE 1000000

struct bucket {
    const struct stack *stack;
    const struct frame *detail;     // or NULL
    const struct thread *thread;    // NULL unless the output needs it
    const struct label_set *labels; // NULL unless the output needs them
    uint8_t slot;                   // in a comparison, 0 is before and 1 after
    bool is_idle, may_be_idle;
    uint8_t state; // an enum thread_state, in wall clock and off-CPU waits
    uint64_t count, weight;
};

struct series {
    const char *name; // as -e takes it
    const char *title;
    enum event_kind kind;
    enum value_unit unit;
    uint64_t scale; // what one sample or occurrence counts for: 1, or FRACTION_SCALE once there are fractions of them
    uint64_t count, weight;
    ARRAY(struct bucket) buckets;
    uint32_t *index; // a hash table of positions in `buckets`, plus one
    size_t index_size;
    struct map threads; // thread -> its value, without idle buckets
    struct waits *waits;
};

// `name` is borrowed; NULL for the kind's.
struct series *series__new(enum event_kind kind, const char *name);
// Whether -e `name` selects the series. The waits on conditions are selected along with those for locks.
bool series__is_called(const struct series *series, const char *name);
// Returns the position in `buckets` at which it was added, or added up.
size_t series__add(struct series *series, const struct bucket *bucket);
// Merges the buckets that have become equal, which changes their positions.
void series__rehash(struct series *series);
// Switches to FRACTION_SCALE, for collapsed text with fractional counts. Bytes and nanoseconds are rounded instead.
void series__allow_fractions(struct series *series);
// Call it after the last event. If weights are missing, the series counts samples instead.
void series__settle_unit(struct series *series);
void series__free(struct series *series);

static inline bool series__is_of_conditions(const struct series *series)
{
    return series->kind == EVENT_MONITOR && series->name != event_kinds[EVENT_MONITOR].name;
}

// A bucket's width in a flame graph.
static inline uint64_t series__value(const struct series *series, const struct bucket *bucket)
{
    return series->unit == VALUE_SAMPLES ? bucket->count : bucket->weight;
}

static inline uint64_t series__weight_scale(const struct series *series)
{
    return event_kinds[series->kind].unit == VALUE_OCCURRENCES ? series->scale : 1;
}

struct quantity series__format(const struct series *series, uint64_t value);
// What follows the whole part of a value: ".25", or nothing.
struct quantity series__decimals(const struct series *series, uint64_t value);

// One line of collapsed stacks: the buckets whose stacks print the same, merged. The stack includes the detail frame
// and the thread if the options ask for them.
struct line {
    const struct stack *stack;
    uint64_t value[2]; // the second is for the slot 1 of a comparison
};
typedef ARRAY(struct line) line_array;

struct line_options {
    bool threads, idle, details, compare;
};

const struct stack *bucket__stack(const struct bucket *bucket, struct dictionary *dict, struct line_options options);
// Sorted by name, from the outermost frame on.
line_array series__lines(const struct series *series, struct frame_names *naming, struct line_options options);

struct method_total {
    const struct symbol *name;
    const struct frame *frame; // one of its frames
    uint64_t self[2], total[2];
    const struct line *last_line;
};
typedef ARRAY(struct method_total) method_array;

// Sorts by the first side's self time, or its inclusive time, from the largest down.
void methods__sort(method_array *methods, bool inclusive);
// `self` goes to the innermost frame of code, or with `at_call_site` to the call site.
method_array lines__methods(const line_array *lines, struct frame_names *naming, bool at_call_site);
