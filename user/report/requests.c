// Several kinds of event can show the same moment: a wait for a lock is also an off-CPU wait and some wall-clock
// samples. So a request keeps the time from each kind apart, and in the end takes each part from the best kind that was
// recorded.
#include "report/requests.h"

#include <string.h>
#include <sys/param.h>

#include "model/gaps.h"
#include "report/request_parts.h"
#include "report/waits.h"

// Beyond this many, the half that was seen longest ago is taken to have ended.
#define MAX_OPEN_REQUESTS 200000
#define MAX_PER_TRACE 64 // a trace that calls one process more often has its oldest requests ended

const char *const request_part_names[REQUEST_PART_COUNT] = {
    "CPU", "locks", "I/O", "run queue", "stops", "other waits",
};

// How well a name stands for the request. Of two that are as good, the later wins: a server names its span anew once it
// has found the route.
enum name_rank { NAME_NONE, NAME_OF_SPAN, NAME_OF_ROOT };

struct open_request {
    struct request request;     // without its parts
    struct open_request *older; // of the same trace and process
    uint64_t end_ns, named_ns;
    enum name_rank name_rank;
    bool has_unmounted_locks; // which no off-CPU event shows
    uint64_t cpu_ns, lock_ns, allocated_bytes;
    uint64_t off_cpu_ns[REQUEST_PART_COUNT], wall_ns[REQUEST_PART_COUNT], unmounted_ns[REQUEST_PART_COUNT];
};

struct stop {
    uint64_t start_ns, end_ns;
};

struct stops {
    ARRAY(struct stop) all;
    bool is_sorted;
};

static bool has_kind(const struct requests *requests, enum event_kind kind)
{
    return requests->kinds & kind_bit(kind);
}

static bool has_waits(const struct requests *requests)
{
    return has_kind(requests, EVENT_OFF_CPU) || has_kind(requests, EVENT_WALL);
}

static void note_requested(struct requests *requests, const char *list)
{
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        if (event_kind_name(kind) && kind_list_has(list, event_kind_name(kind)))
            requests->kinds |= kind_bit(kind);
    }
}

void requests__observe(struct requests *requests, const struct event *event)
{
    requests->kinds |= kind_bit(event->kind);
    if (event->kind == EVENT_SETTING && event->name && event->setting.value &&
        strcmp(event->name->text, SETTING_EVENTS) == 0)
        note_requested(requests, event->setting.value->text);
    if (event->kind != EVENT_SAFEPOINT || has_waits(requests))
        return;
    struct stops *stops = map__get(&requests->stops, process__key(event->process));
    if (!stops)
        map__put(&requests->stops, process__key(event->process), stops = mem_new(struct stops));
    array__push(&stops->all, (struct stop){ event->time_ns, event__end_ns(event) });
    stops->is_sorted = false;
}

static int by_end(const void *one, const void *other)
{
    return COMPARE(((const struct stop *)one)->end_ns, ((const struct stop *)other)->end_ns);
}

// How long the request's JVM was stopped while the request was seen.
static uint64_t stopped_ns(const struct requests *requests, const struct open_request *open)
{
    struct stops *stops = map__get(&requests->stops, process__key(open->request.process));
    if (!stops)
        return 0;
    if (!stops->is_sorted)
        qsort(stops->all.items, stops->all.count, sizeof(struct stop), by_end);
    stops->is_sorted = true;
    size_t low = 0;
    for (size_t high = stops->all.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (stops->all.items[middle].end_ns <= open->request.start_ns)
            low = middle + 1;
        else
            high = middle;
    }
    uint64_t total_ns = 0;
    for (; low < stops->all.count && stops->all.items[low].start_ns < open->end_ns; low++)
        total_ns += MIN(stops->all.items[low].end_ns, open->end_ns) -
                    MAX(stops->all.items[low].start_ns, open->request.start_ns);
    return total_ns;
}

static uint64_t less(uint64_t from, uint64_t amount)
{
    return from - MIN(from, amount);
}

static uint64_t sum_of(const uint64_t part_ns[REQUEST_PART_COUNT])
{
    uint64_t total_ns = 0;
    for (int part = 0; part < REQUEST_PART_COUNT; part++)
        total_ns += part_ns[part];
    return total_ns;
}

static void divide(const struct requests *requests, struct open_request *open)
{
    struct request *request = &open->request;
    uint64_t *part_ns = request->part_ns;
    request->duration_ns = open->end_ns - request->start_ns;
    const uint64_t *waits = has_kind(requests, EVENT_OFF_CPU) ? open->off_cpu_ns : open->wall_ns;
    for (int part = 0; part < REQUEST_PART_COUNT; part++)
        part_ns[part] = waits[part] + open->unmounted_ns[part];
    part_ns[REQUEST_CPU] = has_kind(requests, EVENT_CPU) ? open->cpu_ns : open->wall_ns[REQUEST_CPU];

    // A stack does not show every wait for a lock to be one. Lock events do, but only the long waits.
    uint64_t unexplained_ns = less(open->lock_ns, part_ns[REQUEST_LOCKS]);
    if (has_waits(requests) && !open->has_unmounted_locks)
        unexplained_ns = MIN(unexplained_ns, part_ns[REQUEST_OTHER]);
    part_ns[REQUEST_LOCKS] += unexplained_ns;
    part_ns[REQUEST_OTHER] = less(part_ns[REQUEST_OTHER], unexplained_ns);
    if (!has_waits(requests))
        part_ns[REQUEST_STOPS] = MIN(stopped_ns(requests, open), less(request->duration_ns, sum_of(part_ns)));
    request->unknown_ns = less(request->duration_ns, sum_of(part_ns));
}

static const struct symbol *endpoint_name(struct dictionary *dict, const struct open_request *open)
{
    if (open->name_rank != NAME_OF_SPAN)
        return open->name_rank ? open->request.endpoint : dictionary__text(dict, "[no span name]");
    char *text = mem_format("... > %s", open->request.endpoint->text);
    const struct symbol *name = dictionary__text(dict, text);
    free(text);
    return name;
}

static int by_duration(const void *one, const void *other)
{
    const struct request *a = one, *b = other;
    if (a->duration_ns != b->duration_ns)
        return COMPARE(b->duration_ns, a->duration_ns);
    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns) : COMPARE(a->trace_id_lo, b->trace_id_lo);
}

static void trim_slowest(struct requests *requests)
{
    if (requests->slowest.count)
        qsort(requests->slowest.items, requests->slowest.count, sizeof(struct request), by_duration);
    requests->slowest.count = MIN(requests->slowest.count, MAX_SLOWEST_REQUESTS);
}

static void end_request(struct requests *requests, struct dictionary *dict, struct open_request *open)
{
    struct request *request = &open->request;
    divide(requests, open);
    request->endpoint = endpoint_name(dict, open);
    struct endpoint *endpoint = map__get(&requests->by_name, (uintptr_t)request->endpoint);
    if (!endpoint) {
        map__put(&requests->by_name, (uintptr_t)request->endpoint, endpoint = mem_new(struct endpoint));
        endpoint->name = request->endpoint;
        array__push(&requests->endpoints, endpoint);
    }
    for (int part = 0; part < REQUEST_PART_COUNT; part++)
        endpoint->part_ns[part] += request->part_ns[part];
    endpoint->total_ns = sum_of(endpoint->part_ns);
    endpoint->allocated_bytes += open->allocated_bytes;
    if (request->trace_id_hi | request->trace_id_lo) {
        if (!endpoint->requests++ || by_duration(request, &endpoint->slowest) < 0)
            endpoint->slowest = *request;
        requests->count++;
        array__push(&requests->slowest, *request);
        if (requests->slowest.count == 4 * MAX_SLOWEST_REQUESTS)
            trim_slowest(requests);
    }
    if (requests->ended.take)
        requests->ended.take(requests->ended.context, request, open->allocated_bytes);
    requests->open_count--;
    free(open);
}

// Ends the requests of a list whose last event is no later than `until_ns`.
static void end_some(struct requests *requests, struct dictionary *dict, struct open_request **list, uint64_t until_ns)
{
    for (struct open_request *open; (open = *list);) {
        if (open->end_ns > until_ns) {
            list = &open->older;
            continue;
        }
        *list = open->older;
        end_request(requests, dict, open);
    }
}

static void end_all(struct requests *requests, struct dictionary *dict, uint64_t until_ns)
{
    struct map kept = { 0 };
    map__each (slot, &requests->open) {
        struct open_request *list = slot->value;
        end_some(requests, dict, &list, until_ns);
        if (list)
            map__put(&kept, slot->key, list);
    }
    map__free(&requests->open);
    requests->open = kept;
}

static int by_number(const void *one, const void *other)
{
    return COMPARE(*(const uint64_t *)one, *(const uint64_t *)other);
}

static void end_older_half(struct requests *requests, struct dictionary *dict)
{
    ARRAY(uint64_t) ends = { 0 };
    array__reserve(&ends, requests->open_count);
    map__each (slot, &requests->open) {
        for (const struct open_request *open = slot->value; open; open = open->older)
            array__push(&ends, open->end_ns);
    }
    qsort(ends.items, ends.count, sizeof(uint64_t), by_number);
    end_all(requests, dict, ends.items[ends.count / 2]);
    array__free(&ends);
}

// Without the agent, only the events in the root span itself know the root. The others join the trace's latest request.
static bool belongs_to(const struct request *request, const struct event *event)
{
    const struct event_context *context = &event->context;
    return request->trace_id_hi == context->trace_id_hi && request->trace_id_lo == context->trace_id_lo &&
           process__key(request->process) == process__key(event->process) &&
           (!request->root_span_id || !context->root_span_id || request->root_span_id == context->root_span_id);
}

static struct open_request *request_of(struct requests *requests, struct dictionary *dict, const struct event *event)
{
    const struct event_context *context = &event->context;
    if (requests->open_count >= MAX_OPEN_REQUESTS)
        end_older_half(requests, dict);
    // Samples that stand for a group of virtual threads have names and no ids, and count for their endpoint only.
    uint64_t key = event_context__has_trace(context) ? context->trace_id_hi * map_multiplier + context->trace_id_lo
                                                     : (uintptr_t)context->labels;
    key ^= process__key(event->process);
    struct open_request *list = map__get(&requests->open, key), *open = list;
    for (int count = 1; open && !belongs_to(&open->request, event); open = open->older) {
        if (++count == MAX_PER_TRACE)
            end_some(requests, dict, &open->older, UINT64_MAX);
    }
    if (open)
        return open;
    open = mem_new(struct open_request);
    open->request = (struct request){ ++requests->last_serial, context->trace_id_hi, context->trace_id_lo,
                                      .process = event->process, .start_ns = event->time_ns };
    open->older = list;
    map__put(&requests->open, key, open);
    requests->open_count++;
    return open;
}

static void take_name(struct open_request *open, const struct event *event)
{
    const struct symbol *name = label_set__find(event->context.labels, LABEL_ENDPOINT);
    enum name_rank rank = name ? NAME_OF_ROOT : NAME_OF_SPAN;
    name = name ? name : label_set__find(event->context.labels, LABEL_SPAN_NAME);
    if (!name || rank < open->name_rank || (rank == open->name_rank && event__end_ns(event) < open->named_ns))
        return;
    open->request.endpoint = name;
    open->name_rank = rank;
    open->named_ns = event__end_ns(event);
}

static void add_off_cpu(struct requests *requests, struct open_request *open, const struct event *event)
{
    enum request_part part = request_part_of(event, &requests->stack_parts);
    // A short wait stands for several, and so does its time in the run queue.
    double share = event->duration_ns ? (double)event->wait.queue_ns / (double)event->duration_ns : 0;
    uint64_t queue_ns = share < 1 ? (uint64_t)(share * (double)event->weight) : event->weight;
    open->off_cpu_ns[REQUEST_RUN_QUEUE] += queue_ns;
    open->off_cpu_ns[part] += event->weight - queue_ns;
}

const struct request *requests__add(struct requests *requests, struct dictionary *dict, const struct event *event)
{
    const struct event_context *context = &event->context;
    if (!event_kind_is_additive(event->kind) ||
        (!event_context__has_trace(context) && !label_set__find(context->labels, LABEL_ENDPOINT) &&
         !label_set__find(context->labels, LABEL_SPAN_NAME)))
        return NULL;
    struct open_request *open = request_of(requests, dict, event);
    open->request.root_span_id = context->root_span_id ? context->root_span_id : open->request.root_span_id;
    open->request.start_ns = MIN(open->request.start_ns, event->time_ns);
    open->end_ns = MAX(open->end_ns, event__end_ns(event));
    take_name(open, event);

    bool is_unmounted = event->thread && event->thread->info.is_virtual && !event->thread->info.tid;
    if (event->kind == EVENT_CPU) {
        open->cpu_ns += event->weight;
    } else if (event->kind == EVENT_WALL) {
        (is_unmounted ? open->unmounted_ns : open->wall_ns)[request_part_of(event, &requests->stack_parts)] +=
            event->weight;
    } else if (event->kind == EVENT_OFF_CPU) {
        add_off_cpu(requests, open, event);
    } else if (event->kind == EVENT_ALLOCATION) {
        open->allocated_bytes += event->weight;
    } else if (event_kind_has(event->kind, KIND_LOCK) && !event_is_condition_wait(event)) {
        open->lock_ns += event->weight;
        open->has_unmounted_locks |= is_unmounted;
    }
    return &open->request;
}

static int by_total(const void *one, const void *other)
{
    const struct endpoint *a = *(struct endpoint *const *)one, *b = *(struct endpoint *const *)other;
    if (a->total_ns != b->total_ns)
        return COMPARE(b->total_ns, a->total_ns);
    return a->allocated_bytes != b->allocated_bytes ? COMPARE(b->allocated_bytes, a->allocated_bytes)
                                                    : strcmp(a->name->text, b->name->text);
}

void requests__finish(struct requests *requests, struct dictionary *dict)
{
    end_all(requests, dict, UINT64_MAX);
    trim_slowest(requests);
    if (requests->endpoints.count)
        qsort((void *)requests->endpoints.items, requests->endpoints.count, sizeof(struct endpoint *), by_total);
    bool has_locks = has_kind(requests, EVENT_MONITOR) || has_kind(requests, EVENT_PARK);
    requests->measured = (has_kind(requests, EVENT_CPU) || has_kind(requests, EVENT_WALL)) << REQUEST_CPU |
                         (has_locks || has_waits(requests)) << REQUEST_LOCKS |
                         has_kind(requests, EVENT_SAFEPOINT) << REQUEST_STOPS;
    if (has_waits(requests))
        requests->measured |= 1 << REQUEST_IO | 1 << REQUEST_RUN_QUEUE | 1 << REQUEST_OTHER;
}

void requests__free(struct requests *requests)
{
    map__each (slot, &requests->open) {
        for (struct open_request *open = slot->value, *older; open; open = older) {
            older = open->older;
            free(open);
        }
    }
    map__each (slot, &requests->stops) {
        array__free(&((struct stops *)slot->value)->all);
        free(slot->value);
    }
    array__each (endpoint, &requests->endpoints)
        free(*endpoint);
    array__free(&requests->endpoints);
    array__free(&requests->slowest);
    map__free(&requests->open);
    map__free(&requests->by_name);
    map__free(&requests->stops);
    map__free(&requests->stack_parts);
}
