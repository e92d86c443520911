// Adds up the events that have a trace id: by request, and by endpoint. A request is the part of a trace that one
// process worked on under one local root span, and its endpoint is that span's name.
//
// A recording has samples of a request, and not its start and end. So a short request may not be seen at all, and the
// duration of a long one is the time from its first event to its last. The totals of an endpoint are unbiased.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "model/event.h"

enum request_part {
    REQUEST_CPU,
    REQUEST_LOCKS,
    REQUEST_IO,
    REQUEST_RUN_QUEUE, // preempted, throttled, woken, or waiting for a carrier
    REQUEST_STOPS,     // at a safepoint
    REQUEST_OTHER,     // any other wait: a sleep, a condition, a future
    REQUEST_PART_COUNT,
};

extern const char *const request_part_names[REQUEST_PART_COUNT]; // "CPU", "locks", "I/O", ...

struct request {
    uint32_t serial; // counts from 1, in the order in which requests were first seen
    uint64_t trace_id_hi, trace_id_lo;
    uint64_t root_span_id; // 0 if unknown
    const struct process *process;
    const struct symbol *endpoint; // never NULL
    uint64_t start_ns, duration_ns;
    // Summed over its threads, so together they can exceed the duration. `unknown_ns` is what they leave of it.
    uint64_t part_ns[REQUEST_PART_COUNT], unknown_ns;
};

struct endpoint {
    const struct symbol *name;
    uint64_t requests; // that were seen
    uint64_t part_ns[REQUEST_PART_COUNT], total_ns;
    uint64_t allocated_bytes;
    struct request slowest;
};

#define MAX_SLOWEST_REQUESTS 1000

// Is told of each request once all its events are in, also of one that stands for a group of virtual threads.
struct request_sink {
    void (*take)(void *context, const struct request *request, uint64_t allocated_bytes);
    void *context;
};

// A zeroed one is empty.
struct requests {
    // These are set by requests__finish. All are empty if no event has a trace id.
    ARRAY(struct endpoint *) endpoints; // the largest `total_ns` first
    ARRAY(struct request) slowest;      // the longest first
    uint64_t count;                     // of requests that were seen
    unsigned measured;                  // a bit for each request_part that the recording's kinds of event can show

    // While reading.
    struct request_sink ended; // optional
    uint32_t last_serial;
    kind_set kinds;
    struct map open, by_name, stops, stack_parts;
    size_t open_count;
};

// Takes every event, whatever the filters are, to learn which kinds were recorded and when each JVM was stopped.
void requests__observe(struct requests *requests, const struct event *event);
// Takes the events that pass the filters. A wait that was written in parts may come whole or in parts. Returns the
// event's request as far as it is known, which is borrowed until the next call; or NULL.
const struct request *requests__add(struct requests *requests, struct dictionary *dict, const struct event *event);
void requests__finish(struct requests *requests, struct dictionary *dict);
void requests__free(struct requests *requests);
