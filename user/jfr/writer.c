// A chunk is its header and metadata, and then for each flush some events and a checkpoint with what they refer to.
// Ticks are the nanoseconds of the events' own clock.
#include "jfr/writer.h"

#include <assert.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "jfr/constants.h"
#include "jfr/encode.h"

_Static_assert(sizeof(struct jfr_header) == JFR_HEADER_SIZE, "the header has no padding");

struct jfr_writer {
    int64_t epoch_offset_ns;
    enum jfr_type_id types[EVENT_KIND_COUNT];
    struct {
        bool has_context, needs_appendix;
    } endings[JFR_WRITTEN_END]; // what follows each type's own fields
    bool context_in_events, context_ids, has_settled_form;
    struct constants constants;
    struct buffer flush;
    // The last chunk's metadata, and what it depends on. Making it takes a millisecond, and a chunk may last a second.
    struct buffer metadata;
    uint64_t metadata_key;
    // Of the open chunk.
    uint64_t start_ns, end_ns;
    uint64_t bytes_flushed, last_checkpoint;
};

static void put_header_and_metadata(struct jfr_writer *writer)
{
    buffer__append(&writer->flush, &(struct jfr_header){ 0 }, JFR_HEADER_SIZE);
    uint64_t key = (uint64_t)writer->constants.pool_offset << 2 | writer->context_in_events << 1 | writer->context_ids;
    if (!writer->metadata.size || key != writer->metadata_key) {
        writer->metadata.size = 0;
        writer->metadata_key = key;
        jfr_schema__put_metadata(&writer->metadata, writer->constants.pool_offset, writer->context_in_events,
                                 writer->context_ids);
    }
    buffer__append(&writer->flush, writer->metadata.bytes, writer->metadata.size);
    for (enum jfr_type_id type = 0; type < JFR_WRITTEN_END; type++) {
        writer->endings[type].has_context = jfr_schema__has_context(type, writer->context_in_events);
        writer->endings[type].needs_appendix = writer->endings[type].has_context && jfr_schema__needs_appendix(type);
    }
}

void jfr_writer__start_at(struct jfr_writer *writer, uint64_t start_ns)
{
    writer->start_ns = start_ns;
    writer->end_ns = start_ns + 1; // Mission Control drops a chunk that starts when an earlier one did
}

static void begin_chunk(struct jfr_writer *writer, uint64_t start_ns)
{
    jfr_writer__start_at(writer, start_ns);
    writer->bytes_flushed = writer->last_checkpoint = 0;
    put_header_and_metadata(writer);
    constants__begin_chunk(&writer->constants);
}

struct jfr_writer *jfr_writer__new(uint64_t start_ns, int64_t epoch_offset_ns)
{
    struct jfr_writer *writer = mem_new(struct jfr_writer);
    writer->epoch_offset_ns = epoch_offset_ns;
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        writer->types[kind] = jfr_schema__type_of(kind);
        assert(writer->types[kind] != JFR_UNKNOWN);
    }
    // The next writer of a repository must not reuse this writer's ids for path nodes, so the first id depends on the
    // time.
    constants__init(&writer->constants, (start_ns + epoch_offset_ns) / MICROSECOND % INT32_MAX);
    begin_chunk(writer, start_ns);
    return writer;
}

void jfr_writer__shift_ticks(struct jfr_writer *writer, int64_t ns)
{
    array__push(&writer->constants.tick_shifts, (struct tick_shift){ 0, ns });
}

bool jfr_writer__put_context_in_events(struct jfr_writer *writer)
{
    if (writer->has_settled_form)
        return writer->context_in_events;
    struct buffer before = writer->flush;
    size_t start = JFR_HEADER_SIZE + writer->metadata.size;
    writer->context_in_events = true;
    writer->flush = (struct buffer){ 0 };
    put_header_and_metadata(writer);
    buffer__append(&writer->flush, before.bytes + start, before.size - start);
    buffer__free(&before);
    return true;
}

void jfr_writer__put_context_ids_in_events(struct jfr_writer *writer)
{
    writer->context_ids = true;
    jfr_writer__put_context_in_events(writer);
}

void jfr_writer__step_clock(struct jfr_writer *writer, uint64_t from_ns, int64_t ahead_ns)
{
    int64_t shift_ns = (int64_t)(constants__ticks(&writer->constants, from_ns) - from_ns);
    array__push(&writer->constants.tick_shifts, (struct tick_shift){ from_ns, shift_ns + ahead_ns });
    writer->epoch_offset_ns += ahead_ns;
}

static uint64_t ticks(const struct jfr_writer *writer, uint64_t time_ns)
{
    return constants__ticks(&writer->constants, time_ns);
}

void jfr_writer__free(struct jfr_writer *writer)
{
    if (!writer)
        return;
    constants__free(&writer->constants);
    buffer__free(&writer->flush);
    buffer__free(&writer->metadata);
    free(writer);
}

static uint64_t field_value(struct constants *constants, const struct jfr_field *field, const void *member)
{
    switch (field->type) {
    case JFR_THREAD:
        return constants__thread(constants, *(const struct thread *const *)member);
    case JFR_STACK_TRACE:
        return constants__stack(constants, *(const struct stack *const *)member);
    case JFR_CLASS:
        return constants__type(constants, *(const struct type *const *)member);
    case JFR_SYMBOL:
        return constants__symbol(constants, *(const struct symbol *const *)member);
    case JFR_THREAD_GROUP:
        return constants__process(constants, *(const struct process *const *)member);
    case JFR_BOOLEAN:
        return *(const bool *)member;
    default:
        return field->size == sizeof(uint32_t) ? *(const uint32_t *)member : *(const uint64_t *)member;
    }
}

// In the order of jfr_context_fields.
static void put_context(struct jfr_writer *writer, const struct event_context *context)
{
    struct buffer *out = &writer->flush;
    put_varint(out, context->span_id);
    put_varint(out, context->trace_id_hi);
    put_varint(out, context->trace_id_lo);
    put_varint(out, constants__symbol(&writer->constants, context->labels ? context->labels->text : NULL));
    put_varint(out, context->root_span_id);
    if (writer->context_ids)
        put_varint(out, context->labels ? context->labels->entry.id : 0);
}

static void put_record(struct jfr_writer *writer, enum jfr_type_id type, const struct jfr_record *record)
{
    if (!writer->endings[type].has_context && event_context__is_set(&record->event.context))
        put_record(writer, JFR_CONTEXT, record);

    struct buffer *out = &writer->flush;
    size_t start = begin_record(out, type), appendix = 0;
    for (const struct jfr_field *field = jfr_types[type].fields; field->name; field++) {
        const void *member = (const char *)record + field->offset;
        if (member == &record->appendix_size)
            appendix = out->size;
        if (field->type == JFR_STRING) {
            const struct symbol *symbol = *(const struct symbol *const *)member;
            put_string(out, symbol ? symbol->text : NULL, symbol ? symbol->length : 0);
        } else if (field->unit == UNIT_TIME) {
            put_varint(out, ticks(writer, *(const uint64_t *)member));
        } else {
            put_varint(out, field_value(&writer->constants, field, member));
        }
    }
    if (writer->endings[type].needs_appendix) {
        appendix = out->size;
        put_varint(out, 0);
        put_varint(out, JFR_RECORD_METADATA);
    }
    if (writer->endings[type].has_context)
        put_context(writer, &record->event.context);
    if (appendix) // it is short, so its size fits in the one byte that was left for it
        out->bytes[appendix] = out->size - appendix;
    end_record(out, start);
}

static void put_live_object(struct jfr_writer *writer, struct jfr_record *record)
{
    const struct event *event = &record->event;
    record->object = constants__object(&writer->constants, event);
    record->root = constants__root(&writer->constants, event->live.path);
    record->object_age_ns = event->time_ns > event->live.allocated_ns ? event->time_ns - event->live.allocated_ns : 0;
    record->array_elements = event->live.array_length < 0 ? JFR_NO_INT : (uint32_t)event->live.array_length;
    put_record(writer, JFR_OLD_OBJECT_SAMPLE, record);
    if (!event->live.last)
        return;
    // Readers of profiler.LiveObject add up the sizes and know of no weight, so the weight is written as the size.
    record->event.live.size = event->weight;
    put_record(writer, JFR_LIVE_OBJECT, record);
}

static void put_park(struct jfr_writer *writer, struct jfr_record *record)
{
    const struct event *event = &record->event;
    record->timeout_ns = event->lock.timeout_ns ? event->lock.timeout_ns : JFR_NO_LONG;
    record->until = JFR_NO_LONG;
    put_record(writer, JFR_THREAD_PARK, record);
}

// Repeats a safepoint in the JDK's own types, which its tools know.
static void put_safepoint(struct jfr_writer *writer, const struct jfr_record *record)
{
    put_record(writer, JFR_SAFEPOINT, record);
    const struct event *event = &record->event;
    struct jfr_record phase = { .event = *event, .unknown_int = JFR_NO_INT, .at_safepoint = true };
    phase.event.context = (struct event_context){ 0 };
    phase.event.safepoint.threads = event->safepoint.threads ? event->safepoint.threads : JFR_NO_INT;
    phase.event.duration_ns = MIN(event->safepoint.reach_ns, event->duration_ns);
    if (!event->safepoint.continued)
        put_record(writer, JFR_SAFEPOINT_BEGIN, &phase);
    // `jfr view` shows one of these for each safepoint, so the part in which it is reached has the whole time.
    bool is_reached = !event->safepoint.unfinished || phase.event.duration_ns < event->duration_ns;
    if (is_reached && (!event->safepoint.continued || phase.event.duration_ns)) {
        struct jfr_record sync = phase;
        sync.event.time_ns -= event->safepoint.earlier_ns;
        sync.event.duration_ns += event->safepoint.earlier_ns;
        put_record(writer, JFR_SAFEPOINT_SYNC, &sync);
    }

    phase.event.time_ns += phase.event.duration_ns;
    phase.event.duration_ns = event->duration_ns - phase.event.duration_ns;
    if (phase.event.duration_ns)
        put_record(writer, JFR_VM_OPERATION, &phase);

    phase.event.time_ns += phase.event.duration_ns;
    phase.event.duration_ns = 0;
    if (!event->safepoint.unfinished)
        put_record(writer, JFR_SAFEPOINT_END, &phase);
}

// Repeats the CPU interval as a jdk.ActiveSetting, which is where the JDK's tools look for it.
static void put_period(struct jfr_writer *writer, const struct event *setting)
{
    char value[64];
    snprintf(value, sizeof(value), "%.32s ns", setting->setting.value->text);
    struct buffer *out = &writer->flush;
    size_t start = begin_record(out, JFR_ACTIVE_SETTING);
    put_varint(out, ticks(writer, setting->time_ns));
    put_varint(out, JFR_EXECUTION_SAMPLE);
    put_string(out, "period", strlen("period"));
    put_string(out, value, strlen(value));
    end_record(out, start);
}

void jfr_writer__event(struct jfr_writer *writer, const struct event *event)
{
    enum jfr_type_id type = writer->types[event->kind];
    writer->has_settled_form |= event_kind_has_stacks(event->kind) || event_kind_has(event->kind, KIND_NATIVE) ||
                                event_context__is_set(&event->context);
    struct jfr_record record = { .event = *event, .state = 1 + event->state, .appendix_type = JFR_RECORD_METADATA };
    if (event_kind_has(event->kind, KIND_LOCK) && event->lock.is_sampled)
        record.sampled_ns = event->weight;

    switch (type) {
    case JFR_EXECUTION_SAMPLE: // has no field for a count
        record.state = JFR_STATE_OF_CPU_SAMPLE;
        for (uint64_t i = 0; i < event->count; i++)
            put_record(writer, JFR_EXECUTION_SAMPLE, &record);
        break;
    case JFR_OLD_OBJECT_SAMPLE:
        put_live_object(writer, &record);
        break;
    case JFR_THREAD_PARK:
        put_park(writer, &record);
        break;
    case JFR_SAFEPOINT:
        put_safepoint(writer, &record);
        break;
    default:
        put_record(writer, type, &record);
        if (type == JFR_SETTING && strcmp(event->name->text, SETTING_CPU_INTERVAL) == 0)
            put_period(writer, event);
    }
}

static void put_checkpoint(struct jfr_writer *writer)
{
    struct buffer *out = &writer->flush;
    uint64_t offset = writer->bytes_flushed + out->size;
    size_t start = begin_record(out, JFR_RECORD_CHECKPOINT);
    put_varint(out, ticks(writer, writer->end_ns));
    put_varint(out, 0);
    put_varint(out, writer->last_checkpoint ? writer->last_checkpoint - offset : 0);
    put_varint(out, JFR_CHECKPOINT_FLUSH);
    constants__put(&writer->constants, out);
    end_record(out, start);
    writer->last_checkpoint = offset;
}

struct jfr_flush *jfr_writer__flush(struct jfr_writer *writer, uint64_t now_ns, enum jfr_flush_kind flush_kind)
{
    if (now_ns > writer->end_ns)
        writer->end_ns = now_ns;
    put_checkpoint(writer);
    writer->has_settled_form = true;

    struct jfr_flush *flush = mem_new(struct jfr_flush);
    *flush = (struct jfr_flush){
        .bytes = writer->flush,
        .starts_chunk = writer->bytes_flushed == 0,
        .ends_chunk = flush_kind != JFR_FLUSH,
        .ends_recording = flush_kind == JFR_END_RECORDING,
        .chunk_start_ns = writer->start_ns + writer->epoch_offset_ns,
        .chunk_end_ns = writer->end_ns + writer->epoch_offset_ns,
    };
    writer->bytes_flushed += writer->flush.size;
    writer->flush = (struct buffer){ 0 };

    struct jfr_header header = {
        .magic = JFR_MAGIC,
        .major = htobe16(2),
        .minor = htobe16(1),
        .size = htobe64(writer->bytes_flushed),
        .last_checkpoint = htobe64(writer->last_checkpoint),
        .metadata = htobe64(JFR_HEADER_SIZE),
        .start_ns = htobe64(flush->chunk_start_ns),
        .duration_ns = htobe64(writer->end_ns - writer->start_ns),
        .start_ticks = htobe64(ticks(writer, writer->start_ns)),
        .ticks_per_second = htobe64(SECOND),
        .flags = JFR_FLAG_VARINTS | (flush->ends_recording ? JFR_FLAG_LAST_CHUNK : 0),
    };
    memcpy(flush->header, &header, sizeof(header));
    if (flush->starts_chunk)
        memcpy(flush->bytes.bytes, &header, sizeof(header));
    if (flush->ends_chunk)
        begin_chunk(writer, writer->end_ns);
    return flush;
}

size_t jfr_writer__chunk_size(const struct jfr_writer *writer)
{
    return writer->bytes_flushed + writer->flush.size + writer->constants.pending_bytes;
}

void jfr_flush__free(struct jfr_flush *flush)
{
    if (!flush)
        return;
    buffer__free(&flush->bytes);
    free(flush);
}
