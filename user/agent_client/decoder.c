#include "agent_client/decoder.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "agent_client/method_slots.h"
#include "base/array.h"
#include "base/map.h"
#include "model/frames.h"

#define RECENT_STACKS 512
#define MAX_OBJECT_BYTES (1ULL << 40)
#define UNKNOWN_DESCRIPTOR "(L?;)L?;" // readers need one that is well-formed

struct decoder {
    const struct decoder_context *decoding;
    struct decoder_hooks hooks;
    struct dictionary *dict;
    struct method_slots *methods;
    struct java_threads *threads;
    struct live_objects *live_objects;
    struct stack_copies *copies;
    ARRAY(const struct frame *) frames;
    uint64_t now_ns;

    // Most allocations come from a few stacks. This caches them by a hash of their bytes, until a method slot is
    // redefined.
    bool has_recent;
    struct recent_stack {
        uint64_t hash;
        const struct stack *stack; // held
    } recent[RECENT_STACKS];
};

struct decoder *decoder__new(const struct decoder_context *decoding, struct decoder_hooks hooks)
{
    struct decoder *decoder = mem_new(struct decoder);
    *decoder =
        (struct decoder){ .decoding = decoding, .hooks = hooks, .dict = process_sink__dictionary(decoding->emitter) };
    decoder->methods = method_slots__new(decoder->dict);
    decoder->threads = java_threads__new(decoding);
    decoder->live_objects = live_objects__new(decoding);
    decoder->copies = stack_copies__new(decoding);
    return decoder;
}

static void forget_recent(struct decoder *decoder)
{
    for (size_t i = 0; decoder->has_recent && i < RECENT_STACKS; i++) {
        dictionary_unref(decoder->recent[i].stack);
        decoder->recent[i].stack = NULL;
    }
    decoder->has_recent = false;
}

void decoder__free(struct decoder *decoder)
{
    if (!decoder)
        return;
    stack_copies__free(decoder->copies);
    live_objects__free(decoder->live_objects);
    java_threads__free(decoder->threads);
    method_slots__free(decoder->methods);
    array__free(&decoder->frames);
    forget_recent(decoder);
    free(decoder);
}

struct stack_copies *decoder__stack_copies(const struct decoder *decoder)
{
    return decoder->copies;
}

struct live_objects *decoder__live_objects(const struct decoder *decoder)
{
    return decoder->live_objects;
}

struct java_threads *decoder__threads(const struct decoder *decoder)
{
    return decoder->threads;
}

// On the recording's clock, and never in the future.
static uint64_t own_time(const struct decoder *decoder, uint64_t time_ns)
{
    time_ns -= (uint64_t)decoder->decoding->clock_offset_ns;
    return time_ns < decoder->now_ns ? time_ns : decoder->now_ns;
}

static void set_span(const struct decoder *decoder, struct event *event, uint64_t time_ns, uint64_t duration_ns)
{
    event->time_ns = own_time(decoder, time_ns);
    uint64_t max_ns = decoder->now_ns - event->time_ns;
    event->duration_ns = duration_ns < max_ns ? duration_ns : max_ns;
}

static const struct type *or_unknown(const struct decoder *decoder, const struct type *type)
{
    return type ? type : dictionary__type(decoder->dict, dictionary__text(decoder->dict, "unknown"), TYPE_APPLICATION);
}

static bool take_thread(struct decoder *decoder, struct record_reader *reader, bool ended)
{
    struct wire_thread head;
    record_reader__copy(reader, &head, sizeof(head));
    const struct symbol *name = ended ? NULL : record_reader__text(reader);
    if (reader->broken)
        return false;
    if (ended)
        java_threads__end(decoder->threads, head.tid, decoder->now_ns);
    else
        java_threads__name(decoder->threads, head.tid, name, head.java_id, head.address);
    return true;
}

static const struct frame *read_named_frame(struct decoder *decoder, struct record_reader *reader)
{
    int32_t line;
    record_reader__copy(reader, &line, sizeof(line));
    const struct type *type = record_reader__dotted_class(reader);
    const struct symbol *name = record_reader__text(reader);
    if (!type || !name)
        return dictionary__marker(decoder->dict, MARKER_UNNAMED);
    const struct method *method =
        dictionary__method(decoder->dict, type, name, dictionary__text(decoder->dict, UNKNOWN_DESCRIPTOR));
    return dictionary__frame(decoder->dict, method, line == WIRE_LINE_NATIVE ? FRAME_NATIVE : FRAME_COMPILED,
                             line > 0 ? line : 0, 0);
}

static const struct frame *read_slot_frame(struct decoder *decoder, struct record_reader *reader)
{
    struct wire_frame frame;
    record_reader__copy(reader, &frame, sizeof(frame));
    return method_slots__frame(decoder->methods, frame);
}

static const struct stack *name_frames(struct decoder *decoder, struct record_reader *reader,
                                       const struct wire_sample *head)
{
    decoder->frames.count = 0;
    array__reserve(&decoder->frames, head->depth + 2U);
    const struct frame **frames = decoder->frames.items;
    size_t depth = 0;
    for (; depth < head->depth && !reader->broken; depth++)
        frames[depth] = head->by_name ? read_named_frame(decoder, reader) : read_slot_frame(decoder, reader);
    if (head->cut == WIRE_CUT_FOR_IDS)
        frames[depth++] = dictionary__marker(decoder->dict, MARKER_BROKEN("too many method ids"));
    else if (head->cut == WIRE_CUT_FOR_COPY)
        frames[depth++] = dictionary__marker(decoder->dict, MARKER_BROKEN("Java frames not read"));
    else if (head->cut != WIRE_WHOLE)
        frames[depth++] = dictionary__marker(decoder->dict, MARKER_TRUNCATED);
    else if (depth == 0)
        frames[depth++] = dictionary__native_frame(decoder->dict, LIBRARY_JVM, "(no Java frames)", FRAME_NATIVE);
    return process_sink__stack(decoder->decoding->emitter, frames, depth);
}

static const struct stack *read_stack(struct decoder *decoder, struct record_reader *reader,
                                      const struct wire_sample *head)
{
    reader->broken |= head->depth > WIRE_MAX_FRAMES;
    uint32_t size = head->depth * sizeof(struct wire_frame);
    if (head->by_name)
        record_reader__copy(reader, &size, sizeof(size));
    const uint8_t *bytes = record_reader__skip(reader, size, 1);
    if (!bytes)
        return NULL;
    // The process is part of the key, because it has a frame in the stack and can be renamed.
    uint64_t setting = (uint64_t)process_sink__process(decoder->decoding->emitter)->entry.id << 32 |
                       (uint64_t)head->depth << 16 | head->by_name << 8 | head->cut;
    uint64_t hash = XXH3_64bits_withSeed(bytes, size, setting * map_multiplier);
    struct recent_stack *recent = &decoder->recent[hash % RECENT_STACKS];
    if (!recent->stack || recent->hash != hash) {
        dictionary_unref(recent->stack);
        struct record_reader frames = { .dict = decoder->dict, .at = bytes, .end = bytes + size };
        *recent = (struct recent_stack){ hash, name_frames(decoder, &frames, head) };
        reader->broken |= frames.broken;
        dictionary_ref(recent->stack);
        decoder->has_recent = true;
    }
    return recent->stack;
}

// For samples that the JVM places itself. Their gaps are exponential, so an object is sampled with probability 1 -
// exp(-size / interval).
static uint64_t unbiased_weight(uint64_t size, uint64_t interval)
{
    return interval ? (uint64_t)llround((double)size / -expm1(-(double)size / (double)interval)) : size;
}

static bool take_allocation(struct decoder *decoder, struct event *event, const struct wire_sample *head)
{
    const struct agent_request *request = &decoder->decoding->request;
    if (head->allocation.size == 0 || head->allocation.size > MAX_OBJECT_BYTES ||
        head->allocation.weight > MAX_OBJECT_BYTES)
        return false;
    event->kind = EVENT_ALLOCATION;
    event->stack = stack_copies__resolve(decoder->copies, head, event->stack, decoder->now_ns);
    event->time_ns = own_time(decoder, head->time_ns);
    event->weight = head->allocation.weight ?: unbiased_weight(head->allocation.size, request->allocation_interval);
    if (request->live)
        live_objects__add(decoder->live_objects, event, &head->allocation);
    if (request->allocations)
        process_sink__emit(decoder->decoding->emitter, event);
    return true;
}

static struct event_context read_span(struct decoder *decoder, struct record_reader *reader)
{
    uint8_t has_span;
    struct wire_span span;
    if (!record_reader__copy(reader, &has_span, sizeof(has_span)) || !has_span)
        return (struct event_context){ 0 };
    record_reader__copy(reader, &span, sizeof(span));
    const struct symbol *name = record_reader__text(reader), *root = record_reader__text(reader);
    return (struct event_context){
        span.trace_id[0], span.trace_id[1], span.span_id,
        dictionary__span_labels(decoder->dict, name ? name->text : "", root ? root->text : ""), span.root_span_id
    };
}

static bool take_sample(struct decoder *decoder, struct record_reader *reader)
{
    struct wire_sample head;
    record_reader__copy(reader, &head, sizeof(head));
    struct event event = { .stack = read_stack(decoder, reader, &head) };
    event.type = or_unknown(decoder, record_reader__class(reader));
    uint64_t virtual_id = 0;
    const struct symbol *name = NULL;
    if (decoder->decoding->names_virtual_threads) {
        record_reader__copy(reader, &virtual_id, sizeof(virtual_id));
        name = record_reader__text(reader);
    }
    if (decoder->decoding->has_spans)
        event.context = read_span(decoder, reader);
    if (reader->broken)
        return false;
    event.thread = java_threads__get(decoder->threads, head.tid);
    if (virtual_id)
        event.thread = process_sink__virtual_thread(decoder->decoding->emitter, event.thread,
                                                    name ? name : dictionary__text(decoder->dict, ""), virtual_id);
    if (head.record.type == WIRE_ALLOCATION)
        return take_allocation(decoder, &event, &head);

    event.kind = head.record.type == WIRE_MONITOR ? EVENT_MONITOR : EVENT_PARK;
    set_span(decoder, &event, head.time_ns, head.wait.duration_ns);
    event.weight = event.duration_ns;
    event.lock.holder = java_threads__holder(decoder->threads, head.wait.holder);
    event.lock.id = (uint64_t)process_sink__process(decoder->decoding->emitter)->info.pid << 32 | head.wait.hash;
    event.lock.timeout_ns = head.wait.timeout_ns & INT64_MAX;
    process_sink__emit(decoder->decoding->emitter, &event);
    return true;
}

static bool take_pause(struct decoder *decoder, struct record_reader *reader)
{
    struct wire_pause head;
    if (!record_reader__copy(reader, &head, sizeof(head)))
        return false;
    struct event event = { .kind = EVENT_COLLECTION, .collection.number = COLLECTION_NUMBER_UNKNOWN };
    event.name = dictionary__text(decoder->dict, "GC Pause"); // JVMTI tells neither its kind nor its number
    set_span(decoder, &event, head.time_ns, head.duration_ns);
    process_sink__emit(decoder->decoding->emitter, &event);
    return true;
}

static bool take_deaths(struct decoder *decoder, struct record_reader *reader)
{
    struct wire_deaths head;
    record_reader__copy(reader, &head, sizeof(head));
    for (uint32_t i = 0, slot; i < head.count && record_reader__copy(reader, &slot, sizeof(slot)); i++)
        live_objects__on_freed(decoder->live_objects, slot, own_time(decoder, head.time_ns));
    return !reader->broken;
}

static bool take_thinned(struct decoder *decoder, struct record_reader *reader)
{
    struct wire_thinned head;
    struct wire_chance lowered;
    record_reader__copy(reader, &head, sizeof(head));
    for (uint32_t i = 0; i < head.count && record_reader__copy(reader, &lowered, sizeof(lowered)); i++)
        live_objects__thin(decoder->live_objects, lowered);
    return !reader->broken;
}

static bool take_swept(struct decoder *decoder, struct record_reader *reader)
{
    struct wire_swept head;
    if (!record_reader__copy(reader, &head, sizeof(head)))
        return false;
    head.time_ns = own_time(decoder, head.time_ns);
    live_objects__swept(decoder->live_objects, &head);
    return true;
}

static bool take_java_stack(struct decoder *decoder, struct record_reader *reader)
{
    struct wire_java_stack head;
    record_reader__copy(reader, &head, sizeof(head));
    decoder->frames.count = 0;
    while (decoder->frames.count < head.depth && !reader->broken) {
        const struct frame *frame = read_named_frame(decoder, reader);
        array__push(&decoder->frames, frame);
    }
    if (reader->broken || head.answer > WIRE_THREAD_UNKNOWN)
        return false;
    if (head.truncated)
        array__push(&decoder->frames, dictionary__marker(decoder->dict, MARKER_TRUNCATED));
    struct java_stack stack = { head.serial, head.depth ? head.answer : WIRE_THREAD_UNKNOWN, decoder->frames.items,
                                decoder->frames.count };
    decoder->hooks.on_java_stack(decoder->hooks.context, &stack);
    return true;
}

// The names that JDK Flight Recorder uses, and that its readers show.
static const struct {
    const char *system, *type;
} roots[WIRE_ROOT_COUNT] = {
    [WIRE_ROOT_STATIC] = { "Class Loader Data", "Static Field" },
    [WIRE_ROOT_STACK] = { "Threads", "Stack Variable" },
    [WIRE_ROOT_JNI_LOCAL] = { "Threads", "Local JNI Handle" },
    [WIRE_ROOT_JNI_GLOBAL] = { "Global JNI Handles", "Global JNI Handle" },
    [WIRE_ROOT_THREAD] = { "Threads", "Thread Object" },
    [WIRE_ROOT_MONITOR] = { "Object Monitor", "Locked Monitor" },
    [WIRE_ROOT_CLASS] = { "System Dictionary", "System Class" },
    [WIRE_ROOT_OTHER] = { "Universe", "<unknown>" },
};

static bool take_path(struct decoder *decoder, struct record_reader *reader)
{
    struct wire_path head;
    if (!record_reader__copy(reader, &head, sizeof(head)) || head.length > WIRE_MAX_PATH ||
        head.root >= WIRE_ROOT_COUNT)
        return false;
    struct reference steps[WIRE_MAX_PATH];
    for (uint32_t i = 0; i < head.length; i++) {
        struct wire_step step;
        record_reader__copy(reader, &step, sizeof(step));
        steps[i] = (struct reference){ .object_id = step.object,
                                       .array_index = step.array_index & INT32_MAX,
                                       .array_length = step.array_length & INT32_MAX,
                                       .skipped = step.skipped & INT32_MAX };
        steps[i].type = or_unknown(decoder, record_reader__class(reader));
        steps[i].field = record_reader__text(reader);
    }
    const struct type *holder = record_reader__class(reader);
    if (reader->broken)
        return false;

    struct root_path path = { .steps = steps, .length = head.length };
    path.root_system = dictionary__text(decoder->dict, roots[head.root].system);
    path.root_type = dictionary__text(decoder->dict, roots[head.root].type);
    if (holder && head.length >= 2 && steps[head.length - 2].field) {
        steps[head.length - 1].type = holder; // which says more than java.lang.Class
        char *text = mem_format("%s.%s", holder->name->text, steps[head.length - 2].field->text);
        for (char *at = text; *at; at++)
            *at = (char)(*at == '/' ? '.' : *at);
        path.root_description = dictionary__text(decoder->dict, text);
        free(text);
    }
    live_objects__set_path(decoder->live_objects, head.slot, &path);
    return true;
}

static bool take_searched(struct decoder *decoder, struct record_reader *reader)
{
    struct wire_searched head;
    if (!record_reader__copy(reader, &head, sizeof(head)) || head.end > WIRE_SEARCH_REFUSED)
        return false;
    decoder->hooks.on_searched(decoder->hooks.context, &head);
    return true;
}

size_t decoder__look_ahead(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t now_ns)
{
    for (const uint8_t *at = bytes; at < bytes + size;) {
        const struct wire_record *record = (const struct wire_record *)at;
        struct record_reader reader = { .at = at, .end = at + record->size };
        if (record->type == WIRE_STACK_COPY)
            stack_copies__add(decoder->copies, reader, now_ns);
        at = reader.end;
    }
    return stack_copies__walk(decoder->copies);
}

bool decoder__take(struct decoder *decoder, const void *bytes, size_t size, uint64_t now_ns)
{
    struct record_reader reader = { .dict = decoder->dict, .at = bytes, .end = (const uint8_t *)bytes + size };
    struct record_reader ahead = reader;
    struct wire_record record;
    if (size > WIRE_MAX_RECORD_BYTES || !record_reader__copy(&ahead, &record, sizeof(record)))
        return false;
    decoder->now_ns = now_ns;

    switch (record.type) {
    case WIRE_METHOD:
        forget_recent(decoder);
        return method_slots__define(decoder->methods, &reader);
    case WIRE_THREAD:
    case WIRE_THREAD_END:
        return take_thread(decoder, &reader, record.type == WIRE_THREAD_END);
    case WIRE_ALLOCATION:
    case WIRE_MONITOR:
    case WIRE_PARK:
        return take_sample(decoder, &reader);
    case WIRE_PAUSE:
        return take_pause(decoder, &reader);
    case WIRE_DEATHS:
        return take_deaths(decoder, &reader);
    case WIRE_THINNED:
        return take_thinned(decoder, &reader);
    case WIRE_SWEPT:
        return take_swept(decoder, &reader);
    case WIRE_JAVA_STACK:
        return take_java_stack(decoder, &reader);
    case WIRE_PATH:
        return take_path(decoder, &reader);
    case WIRE_SEARCHED:
        return take_searched(decoder, &reader);
    case WIRE_STACK_COPY:
        return stack_copies__take(decoder->copies, reader);
    default: // WIRE_PADDING, or a record of a newer agent
        return true;
    }
}
