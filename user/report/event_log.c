#include "report/event_log.h"

#include "report/holder_phrases.h"

struct open_stop {
    uint64_t id;
    struct timed_key key;
    struct timed_row row;
};

struct event_log *event_log__new(struct dictionary *dict)
{
    struct event_log *log = mem_new(struct event_log);
    log->dict = dict;
    log->stops.merging = MERGE_LONGEST;
    log->shares.is_rough = true;
    log->memory.merging = MERGE_PEAKS;
    return log;
}

void event_log__free(struct event_log *log)
{
    if (!log)
        return;
    event_log__end(log);
    map__each (slot, &log->by_series) {
        struct series_log *tables = slot->value;
        timed_table__free(&tables->samples);
        timed_table__free(&tables->waits);
        free(tables);
    }
    map__free(&log->by_series);
    timed_table__free(&log->shares);
    timed_table__free(&log->stops);
    timed_table__free(&log->losses);
    timed_table__free(&log->memory);
    timed_table__free(&log->request_parts);
    array__free(&log->requests);
    free(log);
}

struct series_log *event_log__of(struct event_log *log, const struct series *series)
{
    struct series_log *tables = map__get(&log->by_series, (uintptr_t)series);
    if (!tables) {
        map__put(&log->by_series, (uintptr_t)series, tables = mem_new(struct series_log));
        tables->waits.merging = MERGE_LONGEST;
    }
    return tables;
}

void event_log__set_request(struct event_log *log, const struct request *request)
{
    if (!log)
        return;
    log->request = request ? request->serial : 0;
    if (log->request > log->requests.count)
        array__push(&log->requests, (struct logged_request){ .label = request->endpoint, .trace = trace_key(request) });
    if (request)
        log->requests.items[request->serial - 1].endpoint = request->endpoint;
}

void event_log__end_request(void *context, const struct request *request, uint64_t allocated_bytes)
{
    struct event_log *log = context;
    struct logged_request *logged = &log->requests.items[request->serial - 1];
    logged->endpoint = request->endpoint;
    log->has_unlabelled_requests |= logged->label != request->endpoint;
    bool has_id = request->trace_id_hi | request->trace_id_lo;
    for (int part = 0; part <= REQUEST_PART_COUNT; part++) {
        struct timed_key key = {
            .thread = logged->thread, .process = request->process, .tag = part, .endpoint = request->endpoint
        };
        struct timed_row row = { .request = request->serial,
                                 .start_ns = request->start_ns,
                                 .end_ns = request->start_ns + request->duration_ns,
                                 .count = has_id,
                                 .weight =
                                     (double)(part < REQUEST_PART_COUNT ? request->part_ns[part] : allocated_bytes) };
        if (row.weight > 0 || part == REQUEST_PART_COUNT)
            timed_table__add(&log->request_parts, key, row);
    }
}

struct waiter event_log__waiter(const struct event_log *log, const struct event *wait, struct wait_group *group,
                                const struct thread *thread)
{
    uint32_t request = log ? log->request : 0;
    return (struct waiter){ group, thread, wait->process, request ? log->requests.items[request - 1].endpoint : NULL,
                            request };
}

// Puts the parts of a safepoint together again; see safepoint_divide.
static void add_safepoint_part(struct event_log *log, const struct event *part)
{
    struct open_stop *stop = map__get(&log->open_stops, process__key(part->process));
    bool continues = stop && stop->id == part->safepoint.id && stop->row.end_ns == part->time_ns;
    if (!stop)
        map__put(&log->open_stops, process__key(part->process), stop = mem_new(struct open_stop));
    else if (!continues)
        timed_table__add(&log->stops, stop->key, stop->row);
    if (!continues)
        *stop = (struct open_stop){ part->safepoint.id,
                                    { .process = part->process, .tag = STOP_SAFEPOINT },
                                    { .start_ns = part->time_ns } };
    stop->row.end_ns = event__end_ns(part);
    stop->row.count += (double)part->count;
    stop->row.weight += (double)part->duration_ns;
    if (part->safepoint.reach_ns)
        stop->row.part += (double)part->duration_ns;
    else
        stop->key.object = part->stack->frames[0]->method->name;
}

static void add_wait(struct event_log *log, const struct event *event, struct logged_place place, struct timed_row row)
{
    const struct bucket *bucket = &place.series->buckets.items[place.bucket];
    struct waiter waiter = event_log__waiter(log, event, place.group, bucket->thread);
    bool is_lock = event_kind_has(event->kind, KIND_LOCK);
    struct timed_key key = {
        place.group,    bucket->detail, bucket->thread, event->process, .tag = is_lock && event->lock.unfinished,
        waiter.endpoint
    };
    row.count = event_wait_count(event);
    timed_table__add(&event_log__of(log, place.series)->waits, key, row);

    row.part = 0;
    if (event_kind_has(event->kind, KIND_SCHEDULER) && event->wait.waker)
        event_log__add_share(log, &waiter, SHARE_OTHER, event->wait.waker, row);
    if (is_lock && !event->lock.has_holds && event->lock.holder)
        event_log__add_share(log, &waiter, event->lock.is_sampled ? SHARE_OTHER : SHARE_NAMED_HOLDER,
                             event->lock.holder, row);
}

void event_log__add_sample(struct event_log *log, const struct event *event, struct logged_place place, uint64_t count,
                           uint64_t weight)
{
    // What survives in a recording is in the report's leak suspects, with its sites.
    if (!log || (event_kinds[event->kind].class == EVENT_CLASS_SNAPSHOT && event->time_ns))
        return;
    const struct series *series = place.series;
    struct timed_key key = { .subject = place.group,
                             .thread = series->buckets.items[place.bucket].thread,
                             .process = event->process,
                             .tag = place.bucket };
    struct timed_row row = { .start_ns = event->time_ns,
                             .end_ns = event__is_spread(event) ? event__end_ns(event) : event->time_ns,
                             .count = (double)count / (double)series->scale,
                             .weight = (double)weight / (double)series__weight_scale(series) };
    if (log->request) {
        struct logged_request *request = &log->requests.items[log->request - 1];
        request->thread = request->thread ?: key.thread;
        if (label_set__find(event->context.labels, LABEL_ENDPOINT) != request->label)
            request->label = NULL;
        key.endpoint = request->endpoint;
        row.request = log->request;
    }
    if (event_kind_has(event->kind, KIND_SCHEDULER))
        row.part = (double)event_queue_weight(event);
    timed_table__add(&event_log__of(log, series)->samples, key, row);
    if (place.group)
        add_wait(log, event, place, row);
    if (place.group && event->kind == EVENT_SAFEPOINT)
        add_safepoint_part(log, event);
}

void event_log__add_share(struct event_log *log, const struct waiter *waiter, enum share_role role, const void *object,
                          struct timed_row row)
{
    if (!log || row.weight <= 0)
        return;
    if (role == SHARE_OTHER || role == SHARE_NAMED_HOLDER)
        object = name_in_shares(log->dict, object);
    row.request = waiter->request;
    timed_table__add(
        &log->shares,
        (struct timed_key){ waiter->group, object, waiter->thread, waiter->process, .tag = role, waiter->endpoint },
        row);
}

void event_log__add_note(struct event_log *log, const struct event *event)
{
    struct timed_key key = { .process = event->process };
    struct timed_row row = { .start_ns = event->time_ns, .end_ns = event__end_ns(event) };
    if (log && event->kind == EVENT_COLLECTION) {
        key.tag = STOP_COLLECTION;
        row.count = 1;
        row.weight = (double)event->duration_ns;
        timed_table__add(&log->stops, key, row);
    } else if (log && event->kind == EVENT_LOSS) {
        key.object = event->name;
        row.count = (double)event->count;
        timed_table__add(&log->losses, key, row);
    } else if (log && event->kind == EVENT_MEMORY) {
        row.count = (double)event->memory.rss;
        row.weight = (double)event->memory.heap_used;
        timed_table__add(&log->memory, key, row);
    }
}

void event_log__end(struct event_log *log)
{
    if (!log)
        return;
    map__each (slot, &log->open_stops) {
        struct open_stop *stop = slot->value;
        timed_table__add(&log->stops, stop->key, stop->row);
        free(stop);
    }
    map__free(&log->open_stops);
}
