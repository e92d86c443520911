#include "report/otlp.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "report/formats.h"
#include "report/otlp_dictionary.h"
#include "version.h"

// Of the known servers, Pyroscope takes least: 16,000 samples, and 2 MiB once it has turned them into pprof. There each
// sample repeats its stack, and has its ids as text.
#define MAX_SAMPLES 15000
#define MAX_BYTES (3 * MIB / 2)
#define SAMPLE_BYTES 16
#define LINK_BYTES 48
#define ATTRIBUTE_BYTES 10
#define FRAME_BYTES 3

#define MAX_SAMPLE_ATTRIBUTES (2 + MAX_LABELS)

// The encoder of one request.
struct encoder {
    struct report *report;
    const struct otlp_options *options;
    struct otlp_dictionary *dictionary;
    ARRAY(void *) owned; // the messages, and their lists
    unsigned part;       // how many requests have had samples of the same container
};

// Neighbours in the sorted samples.
struct range {
    const struct otlp_sample *first, *end;
};

// What OTLP tells samples apart by.
struct identity {
    int32_t stack, link, attribute_count, attributes[MAX_SAMPLE_ATTRIBUTES];
};

// How a profile's samples are measured.
struct measure {
    const char *type, *unit;
    const char *period_type, *period_unit; // NULL for no period
    uint64_t period;
    bool by_count; // rather than by weight
};

static void *own(struct encoder *encoder, void *allocation)
{
    array__push(&encoder->owned, allocation);
    return allocation;
}

#define KEEP(encoder, message) ((__typeof__(message))own(encoder, mem_copy(message, sizeof(*(message)))))

static void add_attribute(struct encoder *encoder, struct identity *identity, const char *key, Otlp__AnyValue *value)
{
    identity->attributes[identity->attribute_count++] = otlp_dictionary__attribute(encoder->dictionary, key, value);
}

static struct identity identity_of(struct encoder *encoder, const struct otlp_sample *sample)
{
    // The class or the reason is a frame. As an attribute, each value would cost a server a time series.
    struct line_options frames = { .threads = encoder->report->options->threads, .details = true };
    const struct stack *stack = bucket__stack(&sample->bucket, encoder->report->dict, frames);
    bool ends_in_class = sample->bucket.detail && event_kind_has(sample->series->kind, KIND_HAS_CLASS);
    struct identity identity = { .stack = otlp_dictionary__stack(encoder->dictionary, stack, ends_in_class) };
    identity.link = otlp_dictionary__link(encoder->dictionary, &sample->context);

    const struct thread *thread = sample->bucket.thread;
    if (thread && thread_name(thread)[0])
        add_attribute(encoder, &identity, "thread.name", OTLP_TEXT(thread_name(thread)));
    if (thread && thread->info.tid && !encoder->options->is_for_server)
        add_attribute(encoder, &identity, "thread.id", OTLP_NUMBER(thread->info.tid));
    const struct label_set *labels = sample->context.labels;
    for (size_t i = 0; labels && i < MIN(labels->count, MAX_LABELS); i++) {
        const char *key = labels->items[i].key->text;
        if (strcmp(key, "thread.name") != 0 && strcmp(key, "thread.id") != 0) // a key may occur only once
            add_attribute(encoder, &identity, key, OTLP_TEXT(labels->items[i].value->text));
    }
    return identity;
}

// Returns the weight of each sample if that is the same for all, and otherwise 0.
static uint64_t common_period(struct range range)
{
    uint64_t period = range.first->bucket.weight / range.first->bucket.count;
    for (const struct otlp_sample *sample = range.first; sample < range.end; sample++) {
        if (sample->bucket.weight != sample->bucket.count * period)
            return 0;
    }
    return period;
}

// As in collapsed text, which may have been added to a recording.
static bool any_lacks_weight(struct range range)
{
    while (range.first < range.end && range.first->bucket.weight)
        range.first++;
    return range.first < range.end;
}

// A server joins the types and units with colons into one name, and Pyroscope also refuses a dash.
static const char *type_named(struct encoder *encoder, const char *name)
{
    char *type = own(encoder, mem_string(name));
    for (char *at = type; *at; at++)
        *at = isalnum((unsigned char)*at) ? *at : '_';
    return type;
}

// CPU and off-CPU are measured as by OpenTelemetry's own profiler, and the heap and locks as by Pyroscope's agents.
// Pyroscope refuses any other profile that has no period.
static struct measure measure_of(struct encoder *encoder, struct range range)
{
    const struct series *series = range.first->series;
    const struct event_kind_info *kind = &event_kinds[series->kind];
    const char *name = type_named(encoder, series->name), *counted = series->scale > 1 ? "millionths" : "count";
    bool is_plain = strcmp(series->name, kind->name) == 0;
    if (!series->weight || any_lacks_weight(range))
        return (struct measure){ "samples", counted, name, "count", 1, .by_count = true };
    if (series->kind == EVENT_CPU && is_plain && series->scale == 1 && common_period(range))
        return (struct measure){ "samples", "count", "cpu", "nanoseconds", common_period(range), .by_count = true };
    if (series->kind == EVENT_OFF_CPU)
        return (struct measure){ .type = "off_cpu", .unit = "nanoseconds" };
    if (series->kind == EVENT_MONITOR)
        return (struct measure){ "delay", "nanoseconds", is_plain ? "mutex" : "block", "count", .period = 1 };
    if (kind->unit == VALUE_BYTES) {
        bool is_heap = is_plain && !event_kind_has(series->kind, KIND_NATIVE);
        return (struct measure){ is_heap ? kind->pprof_type : name, "bytes", "space", "bytes", .period = 1 };
    }
    if (kind->unit == VALUE_OCCURRENCES)
        return (struct measure){ name, counted, "events", "count", .period = 1 };
    return (struct measure){ name, "nanoseconds", name, "nanoseconds", .period = 1 };
}

static Otlp__ValueType *value_type(struct encoder *encoder, const char *type, const char *unit)
{
    int32_t type_index = otlp_dictionary__string(encoder->dictionary, type);
    int32_t unit_index = otlp_dictionary__string(encoder->dictionary, unit);
    return KEEP(encoder, OTLP_MESSAGE(ValueType, value_type, .type_strindex = type_index, .unit_strindex = unit_index));
}

// A Sample, with room for its lists.
struct sample_message {
    Otlp__Sample message;
    struct identity identity;
    int64_t value;
};

// Returns the profile's sample that has this identity, which is added if there is none.
static Otlp__Sample *sample_for(struct encoder *encoder, Otlp__Profile *profile, struct map *known,
                                struct identity identity)
{
    uint64_t key = XXH3_64bits(&identity, sizeof(identity));
    struct sample_message *sample = map__get(known, key);
    if (!sample) {
        map__put(known, key, sample = own(encoder, mem_new(struct sample_message)));
        sample->identity = identity;
        sample->message = *OTLP_MESSAGE(Sample, sample, .stack_index = identity.stack, .link_index = identity.link,
                                        .n_attribute_indices = identity.attribute_count,
                                        .attribute_indices = sample->identity.attributes, .values = &sample->value);
        profile->samples[profile->n_samples++] = &sample->message;
    }
    return &sample->message;
}

static void add_times(Otlp__Sample *message, const struct otlp_sample *sample, struct period *covered)
{
    size_t count = message->n_timestamps_unix_nano + sample->times_ns.count;
    message->timestamps_unix_nano = mem_resize(message->timestamps_unix_nano, count, sizeof(uint64_t));
    array__each (time_ns, &sample->times_ns) {
        message->timestamps_unix_nano[message->n_timestamps_unix_nano++] = *time_ns;
        // An event can be written a little after the chunk in which it happened.
        *covered = (struct period){ MIN(covered->from_ns, *time_ns), MAX(covered->to_ns, *time_ns + 1) };
    }
}

static bool all_have_times(struct range range)
{
    while (range.first < range.end && range.first->times_ns.count == range.first->bucket.count)
        range.first++;
    return range.first == range.end;
}

static Otlp__Profile *profile_of(struct encoder *encoder, struct range range)
{
    struct measure measure = measure_of(encoder, range);
    Otlp__Profile *profile = KEEP(encoder, OTLP_MESSAGE(Profile, profile, .period = (int64_t)measure.period));
    profile->sample_type = value_type(encoder, measure.type, measure.unit);
    if (measure.period_type)
        profile->period_type = value_type(encoder, measure.period_type, measure.period_unit);
    profile->samples = (Otlp__Sample **)own(encoder, mem_zeroed(range.end - range.first, sizeof(Otlp__Sample *)));

    const struct report_side *side = &encoder->report->sides[0];
    struct period covered = { side->start_ns, MAX(side->start_ns, side->end_ns) };
    bool has_times = measure.by_count && all_have_times(range);
    struct map known = { 0 };
    for (const struct otlp_sample *sample = range.first; sample < range.end; sample++) {
        uint64_t value = measure.by_count ? sample->bucket.count : sample->bucket.weight;
        Otlp__Sample *message = sample_for(encoder, profile, &known, identity_of(encoder, sample));
        message->n_values = !has_times;
        message->values[0] += (int64_t)MIN(value, (uint64_t)(INT64_MAX - message->values[0]));
        if (has_times)
            add_times(message, sample, &covered);
    }
    map__free(&known);
    for (size_t i = 0; has_times && i < profile->n_samples; i++)
        own(encoder, profile->samples[i]->timestamps_unix_nano);

    // Pyroscope takes profiles that have the same labels and the same millisecond for copies of one another.
    profile->time_unix_nano = covered.from_ns - MIN(encoder->part * MILLISECOND, covered.from_ns);
    profile->duration_nano = covered.to_ns - profile->time_unix_nano;
    return profile;
}

// For a process that does not name its service. A container gets the name that --push gives it.
static const char *service_of(struct encoder *encoder, const struct process_info *info)
{
    const struct symbol *container = info->container ? info->container : info->container_id;
    if (container && info->pod && info->pod_namespace)
        return own(encoder, mem_format("%s.%s", info->pod_namespace->text, container->text));
    if (container)
        return container->text;
    if (encoder->options->service)
        return encoder->options->service;
    return info->name && info->name->length ? info->name->text : "unknown_service";
}

typedef ARRAY(Otlp__KeyValue *) key_value_array;

// The first value of a key holds.
static void add_key_value(struct encoder *encoder, key_value_array *list, const char *key, Otlp__AnyValue *value)
{
    array__each (known, list) {
        if (strcmp((*known)->key, key) == 0)
            return;
    }
    array__push(list, KEEP(encoder, OTLP_MESSAGE(KeyValue, key_value, .key = (char *)key)));
    list->items[list->count - 1]->value = KEEP(encoder, value);
}

static void add_text(struct encoder *encoder, key_value_array *list, const char *key, const struct symbol *value)
{
    if (value && value->length)
        add_key_value(encoder, list, key, OTLP_TEXT(value->text));
}

static Otlp__Resource *resource_of(struct encoder *encoder, const struct otlp_process *process)
{
    const struct process_info *info = &process->info;
    struct dictionary *dict = encoder->report->dict; // makes any text UTF-8, without which a server refuses it all
    key_value_array list = { 0 };
    array__each (published, &process->attributes)
        add_text(encoder, &list, published->key->text, published->value);
    add_text(encoder, &list, "service.name", dictionary__text(dict, service_of(encoder, info)));
    if (info->pid)
        add_key_value(encoder, &list, "process.pid", OTLP_NUMBER(info->pid));
    add_text(encoder, &list, "process.title", info->name);
    add_text(encoder, &list, "container.id", info->container_id);
    add_text(encoder, &list, "container.name", info->container);
    add_text(encoder, &list, "k8s.container.name", info->pod ? info->container : NULL);
    add_text(encoder, &list, "k8s.namespace.name", info->pod_namespace);
    add_text(encoder, &list, "k8s.pod.name", info->pod);
    add_text(encoder, &list, "k8s.pod.uid", info->pod_uid);
    array__each (common, &encoder->options->attributes)
        add_text(encoder, &list, common->key, dictionary__text(dict, common->value));
    own(encoder, (void *)list.items);
    return KEEP(encoder, OTLP_MESSAGE(Resource, resource, .n_attributes = list.count, .attributes = list.items));
}

// Removes the leading samples that have one process, and with `by_series` one series, and returns them.
static struct range take_run(struct range *range, bool by_series)
{
    const struct otlp_sample *first = range->first;
    while (range->first < range->end && range->first->process == first->process &&
           (!by_series || range->first->series == first->series))
        range->first++;
    return (struct range){ first, range->first };
}

static Otlp__ResourceProfiles *resource_profiles_of(struct encoder *encoder, struct range range)
{
    Otlp__Resource *resource = resource_of(encoder, range.first->process);
    ARRAY(Otlp__Profile *) profiles = { 0 };
    while (range.first < range.end)
        array__push(&profiles, profile_of(encoder, take_run(&range, true)));
    own(encoder, (void *)profiles.items);
    Otlp__InstrumentationScope *weft = KEEP(
        encoder, OTLP_MESSAGE(InstrumentationScope, instrumentation_scope, .name = "weft", .version = WEFT_VERSION));
    Otlp__ScopeProfiles *scope = KEEP(encoder, OTLP_MESSAGE(ScopeProfiles, scope_profiles, .scope = weft,
                                                            .n_profiles = profiles.count, .profiles = profiles.items));
    return KEEP(encoder, OTLP_MESSAGE(ResourceProfiles, resource_profiles, .resource = resource, .n_scope_profiles = 1,
                                      .scope_profiles = KEEP(encoder, &scope)));
}

static bool share_container(const struct otlp_sample *a, const struct otlp_sample *b)
{
    return a->process->info.container_id == b->process->info.container_id;
}

// Returns the end of the leading samples that one request to a server has room for.
static const struct otlp_sample *end_of_request(struct encoder *encoder, struct range range)
{
    const struct otlp_sample *sample = range.first;
    for (size_t bytes = 0; sample < range.end && share_container(sample, range.first); sample++) {
        if (sample - range.first == MAX_SAMPLES || bytes + otlp_dictionary__size(encoder->dictionary) > MAX_BYTES)
            break;
        struct identity identity = identity_of(encoder, sample);
        bytes += SAMPLE_BYTES + (identity.link ? LINK_BYTES : 0) + (size_t)identity.attribute_count * ATTRIBUTE_BYTES +
                 sample->bucket.stack->depth * FRAME_BYTES;
    }
    return sample;
}

static struct otlp_request request_of(struct encoder *encoder, struct range range)
{
    const struct otlp_process *process = range.first->process;
    struct otlp_request request = {
        .subject = mem_string(process->info.container_id ? service_of(encoder, &process->info) : "host"),
    };
    ARRAY(Otlp__ResourceProfiles *) resources = { 0 };
    while (range.first < range.end)
        array__push(&resources, resource_profiles_of(encoder, take_run(&range, false)));
    Otlp__ProfilesDictionary dictionary = otlp_dictionary__message(encoder->dictionary);
    const ProtobufCMessage *message = &OTLP_MESSAGE(ExportProfilesServiceRequest, export_profiles_service_request,
                                                    .n_resource_profiles = resources.count,
                                                    .resource_profiles = resources.items, .dictionary = &dictionary)
                                           ->base;
    uint8_t *room = buffer__room(&request.bytes, protobuf_c_message_get_packed_size(message));
    request.bytes.size = protobuf_c_message_pack(message, room);
    array__free(&resources);
    return request;
}

void otlp_encode(struct report *report, const struct otlp_options *options, otlp_request_array *requests)
{
    otlp_samples__finish(&report->otlp, report->options->kind);
    if (!report->otlp.all.count)
        return;
    struct range rest = { report->otlp.all.items, report->otlp.all.items + report->otlp.all.count };
    struct frame_names naming = { .dict = report->dict, .signatures = report->options->signatures };
    for (unsigned part = 0; rest.first < rest.end;) {
        struct encoder encoder = { report, options, otlp_dictionary__new(&naming), .part = part };
        struct range range = { rest.first, options->is_for_server ? end_of_request(&encoder, rest) : rest.end };
        array__push(requests, request_of(&encoder, range));
        rest.first = range.end;
        part = rest.first < rest.end && share_container(range.first, rest.first) ? part + 1 : 0;

        otlp_dictionary__free(encoder.dictionary);
        array__each (allocation, &encoder.owned)
            free(*allocation);
        array__free(&encoder.owned);
    }
    frame_names__free(&naming);
}

void write_otlp(FILE *out, struct report *report, const struct series *chosen)
{
    (void)chosen;
    otlp_request_array requests = { 0 };
    otlp_encode(report, &(struct otlp_options){ 0 }, &requests);
    array__each (request, &requests) {
        fwrite(request->bytes.bytes, 1, request->bytes.size, out);
        buffer__free(&request->bytes);
        free(request->subject);
    }
    array__free(&requests);
}
