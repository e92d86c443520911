#include "export/memory_profile.h"

#include <sys/param.h>
#include <xxhash.h>

#include "base/array.h"
#include "model/trace_ids.h"
#include "report/pprof_stream.h"

struct sample {
    const struct stack *stack;
    struct event_context context;
    uint64_t bytes;
};

struct memory_profile {
    struct pprof_stream stream;
    ARRAY(struct sample) samples;
    struct map positions;            // a sample's key -> 1 + its index
    struct map functions, locations; // method or frame -> id
};

uint64_t pyroscope_sample_key(const struct event *event)
{
    const struct event_context *context = &event->context;
    const uint64_t parts[] = { event->kind,          event->stack->entry.id, context->span_id,
                               context->trace_id_hi, context->trace_id_lo,   (uintptr_t)context->labels };
    return XXH3_64bits(parts, sizeof(parts));
}

struct memory_profile *memory_profile__new(struct dictionary *dict, enum event_kind kind, uint64_t start_ns,
                                           uint64_t end_ns)
{
    struct memory_profile *profile = mem_new(struct memory_profile);
    struct pprof_stream *stream = &profile->stream;
    stream->dict = dict;
    pprof_stream__string(stream, "");
    int64_t bytes = pprof_stream__string(stream, "bytes"), space = pprof_stream__string(stream, "space");
    int64_t type = pprof_stream__string(stream, event_kinds[kind].pprof_type);
    Pprof__ValueType *sample_type = PPROF_MESSAGE(ValueType, value_type, .type = type, .unit = bytes);
    pprof_stream__put(stream,
                      PPROF_MESSAGE(Profile, profile, .n_sample_type = 1, .sample_type = &sample_type,
                                    .period_type = PPROF_MESSAGE(ValueType, value_type, .type = space, .unit = bytes),
                                    .period = 1, .time_nanos = (int64_t)start_ns,
                                    .duration_nanos = (int64_t)(end_ns - start_ns)));
    PPROF_PUT_ONE(stream, mapping, PPROF_MESSAGE(Mapping, mapping, .id = 1, .has_functions = true));
    return profile;
}

void memory_profile__add(struct memory_profile *profile, const struct event *event)
{
    uint64_t key = pyroscope_sample_key(event), position = map__number(&profile->positions, key);
    if (!position) {
        array__push(&profile->samples, (struct sample){ event->stack, event->context, 0 });
        map__put_number(&profile->positions, key, position = profile->samples.count);
    }
    profile->samples.items[position - 1].bytes += event->weight;
}

// Functions are named as Pyroscope's JFR parser names them, so that a search works in every profile type.
static uint64_t function_of(struct memory_profile *profile, const struct method *method)
{
    uint64_t id = map__number(&profile->functions, (uintptr_t)method);
    if (id)
        return id;
    map__put_number(&profile->functions, (uintptr_t)method, id = profile->functions.count + 1);
    char *text = mem_format("%s.%s", method->type->name->text, method->name->text);
    int64_t name = pprof_stream__string(&profile->stream, text);
    free(text);
    PPROF_PUT_ONE(&profile->stream, function, PPROF_MESSAGE(Function, function, .id = id, .name = name));
    return id;
}

static uint64_t location_of(struct memory_profile *profile, const struct frame *frame)
{
    uint64_t id = map__number(&profile->locations, (uintptr_t)frame);
    if (id)
        return id;
    map__put_number(&profile->locations, (uintptr_t)frame, id = profile->locations.count + 1);
    uint64_t function = function_of(profile, frame->method);
    Pprof__Line *line = PPROF_MESSAGE(Line, line, .function_id = function, .line = frame->line);
    PPROF_PUT_ONE(&profile->stream, location,
                  PPROF_MESSAGE(Location, location, .id = id, .mapping_id = 1, .n_line = 1, .line = &line));
    return id;
}

static Pprof__Label label(struct pprof_stream *stream, const char *key, const char *value)
{
    int64_t key_index = pprof_stream__string(stream, key), value_index = pprof_stream__string(stream, value);
    return *PPROF_MESSAGE(Label, label, .key = key_index, .str = value_index);
}

static void put_sample(struct memory_profile *profile, const struct sample *sample)
{
    uint64_t *locations = mem_zeroed(sample->stack->depth + 1, sizeof(*locations));
    for (size_t i = 0; i < sample->stack->depth; i++)
        locations[i] = location_of(profile, sample->stack->frames[i]);

    const struct event_context *context = &sample->context;
    struct pprof_stream *stream = &profile->stream;
    Pprof__Label labels[2 + MAX_LABELS], *list[COUNT_OF(labels)];
    size_t label_count = 0;
    if (context->span_id)
        labels[label_count++] = label(stream, "span_id", format_span_id(context->span_id).text);
    if (event_context__has_trace(context))
        labels[label_count++] =
            label(stream, "trace_id", format_trace_id(context->trace_id_hi, context->trace_id_lo).text);
    for (size_t i = 0; context->labels && i < MIN(context->labels->count, MAX_LABELS); i++)
        labels[label_count++] =
            label(stream, context->labels->items[i].key->text, context->labels->items[i].value->text);
    for (size_t i = 0; i < label_count; i++)
        list[i] = &labels[i];
    int64_t bytes = (int64_t)sample->bytes;
    PPROF_PUT_ONE(stream, sample,
                  PPROF_MESSAGE(Sample, sample, .n_location_id = sample->stack->depth, .location_id = locations,
                                .n_value = 1, .value = &bytes, .n_label = label_count, .label = list));
    free(locations);
}

struct buffer memory_profile__finish(struct memory_profile *profile)
{
    array__each (sample, &profile->samples)
        put_sample(profile, sample);
    struct buffer bytes = profile->stream.bytes;
    profile->stream.bytes = (struct buffer){ 0 };
    pprof_stream__free(&profile->stream);
    array__free(&profile->samples);
    map__free(&profile->positions);
    map__free(&profile->functions);
    map__free(&profile->locations);
    free(profile);
    return bytes;
}
