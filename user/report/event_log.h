// What happened when, and to which thread. The page needs that to apply its filters to every panel, as the options of
// `weft report` would. The functions that add do nothing if `log` is NULL, which it is for the other formats.
#pragma once

#include "report/requests.h"
#include "report/series.h"
#include "report/timed_table.h"
#include "report/waits.h"

// What a part of a wait is put down to. The object is a thread's name, or for SHARE_ACTIVITY a stack. The page has the
// same numbers, in page/waits.js.
enum share_role {
    SHARE_OTHER,        // as in wait_group.others
    SHARE_NAMED_HOLDER, // as in wait_group.named_holders
    SHARE_EXACT,        // as in wait_group.exact_ns; has no object
    SHARE_ACTIVITY,     // as in wait_group.activity
};

// The subject of each key is a wait group, or NULL. The part of a row is its time in the run queue.
struct series_log {
    struct timed_table samples; // the tag is the position of a bucket
    struct timed_table waits;   // the object is the detail frame, and the tag says that the wait had not ended
};

// Whose wait it is.
struct waiter {
    struct wait_group *group;
    const struct thread *thread; // as the report shows it
    const struct process *process;
    const struct symbol *endpoint; // as far as it was known then; or NULL
    uint32_t request;              // its serial number, or 0
};

struct logged_request {
    const struct thread *thread; // of its first event
    const struct symbol *endpoint;
    const struct symbol *label; // the endpoint that all its events were labelled with, or NULL
    uint64_t trace;             // see trace_key
};

static inline uint64_t trace_key(const struct request *request)
{
    return request->trace_id_hi * map_multiplier + request->trace_id_lo;
}

enum stop_kind { STOP_SAFEPOINT, STOP_COLLECTION };

struct event_log {
    struct dictionary *dict;
    struct map by_series;
    struct timed_table shares; // the subject is a wait group, the thread is the one that waited, and the tag a role
    struct timed_table stops;  // the object is an operation's name, the tag a stop_kind, and the part the time to reach
    struct timed_table losses; // the object is the reason
    struct timed_table memory; // the count is resident bytes, and the weight is the heap in use
    struct map open_stops;     // a process -> its latest safepoint, of which more parts may come

    ARRAY(struct logged_request) requests; // by serial number, less one
    // The tag is a request_part. With REQUEST_PART_COUNT, the count is requests and the weight is allocated bytes.
    struct timed_table request_parts;
    uint32_t request;             // the serial number of the current one, or 0
    bool has_unlabelled_requests; // some event of an endpoint lacks that endpoint's label
};

struct event_log *event_log__new(struct dictionary *dict);
void event_log__free(struct event_log *log);

// Says which request the events that follow belong to; NULL for none.
void event_log__set_request(struct event_log *log, const struct request *request);
// A request_sink.
void event_log__end_request(void *context, const struct request *request, uint64_t allocated_bytes);
struct waiter event_log__waiter(const struct event_log *log, const struct event *wait, struct wait_group *group,
                                const struct thread *thread);

// Where the report has put an event.
struct logged_place {
    const struct series *series;
    size_t bucket;            // its position in the series
    struct wait_group *group; // or NULL
};

// `count` and `weight` are multiplied by the series' scale.
void event_log__add_sample(struct event_log *log, const struct event *event, struct logged_place place, uint64_t count,
                           uint64_t weight);
// `object` is a thread, or a stack, or NULL, as the role has it.
void event_log__add_share(struct event_log *log, const struct waiter *waiter, enum share_role role, const void *object,
                          struct timed_row row);
// Takes a GC pause, a loss or a reading of memory, and ignores any other event.
void event_log__add_note(struct event_log *log, const struct event *event);
// Call it after the last event.
void event_log__end(struct event_log *log);

struct series_log *event_log__of(struct event_log *log, const struct series *series);
