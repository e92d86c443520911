#include "jfr/event_decoder.h"

#include <string.h>
#include <sys/param.h>

#include "base/units.h"

static void store(struct cpool_reader *cpool, const struct jfr_field *wanted, const struct layout_field *field,
                  union jfr_value value, const uint8_t *end, void *member)
{
    switch (wanted->type) {
    case JFR_STRING:
        *(const void **)member = cpool_reader__text(cpool, field, value, end);
        return;
    case JFR_THREAD:
    case JFR_THREAD_GROUP:
    case JFR_STACK_TRACE:
    case JFR_CLASS:
    case JFR_SYMBOL:
        *(const void **)member = cpool_reader__resolve(cpool, field->type, value.number);
        return;
    case JFR_BOOLEAN:
        *(bool *)member = value.number;
        return;
    default:
        break;
    }
    if (wanted->unit == UNIT_TIME)
        value.number = cpool_reader__time(cpool, field, value.number);
    else if (wanted->unit == UNIT_SPAN || wanted->unit == UNIT_NANOSECONDS)
        value.number = cpool_reader__span(cpool, field, value.number);
    if (wanted->size == sizeof(uint32_t))
        *(uint32_t *)member = value.number;
    else
        *(uint64_t *)member = value.number;
}

// Sets the members of `context` for which the record has a field.
static void store_context(struct cpool_reader *cpool, const struct layout *layout, const union jfr_value *values,
                          struct event_context *context)
{
    const struct layout_field *const *fields = layout->by_known + JFR_MAX_FIELDS;
    values += JFR_MAX_FIELDS;
    if (fields[CONTEXT_SPAN_ID])
        context->span_id = values[CONTEXT_SPAN_ID].number;
    if (fields[CONTEXT_TRACE_ID_HI])
        context->trace_id_hi = values[CONTEXT_TRACE_ID_HI].number;
    if (fields[CONTEXT_TRACE_ID_LO])
        context->trace_id_lo = values[CONTEXT_TRACE_ID_LO].number;
    if (fields[CONTEXT_ROOT_SPAN_ID])
        context->root_span_id = values[CONTEXT_ROOT_SPAN_ID].number;
    if (fields[CONTEXT_LABELS])
        context->labels = cpool_reader__labels(cpool, fields[CONTEXT_LABELS]->type, values[CONTEXT_LABELS].number);
}

static bool take_record(struct cpool_reader *cpool, const struct layout *layout, struct jfr_cursor *cursor,
                        struct jfr_record *record)
{
    union jfr_value values[JFR_MAX_VALUES];
    layout__take(layout, cursor, values);
    if (cursor->failed)
        return false;

    const struct jfr_type *type = &jfr_types[layout->known];
    // A copy of constant size is quicker than clearing, which compilers do with a string instruction.
    static const struct jfr_record blank = { .event.count = 1, .array_elements = JFR_NO_INT };
    *record = blank;
    record->event.kind = type->kind;
    // async-profiler's CPU samples may turn out to be of the wall clock.
    kind_set kinds = kind_bit(type->kind) | (layout->known == JFR_EXECUTION_SAMPLE ? kind_bit(EVENT_WALL) : 0);
    bool skips_stack = (cpool->skimmed_kinds & kinds) == kinds;
    for (int i = 0; type->fields[i].name; i++) {
        if (layout->by_known[i] && !(skips_stack && type->fields[i].type == JFR_STACK_TRACE))
            store(cpool, &type->fields[i], layout->by_known[i], values[i], cursor->end,
                  (char *)record + type->fields[i].offset);
    }
    if (layout->has_context)
        store_context(cpool, layout, values, &record->event.context);
    return true;
}

static bool is_about(const struct event_decoder *decoder, const struct jfr_record *setting, enum jfr_type_id type)
{
    const struct layout *owner = map__get(&decoder->cpool->metadata.layouts, setting->setting_owner);
    return owner && owner->known == type;
}

bool event_decoder__learn(struct event_decoder *decoder, const struct layout *layout, struct jfr_cursor *cursor)
{
    struct jfr_record record;
    if (!take_record(decoder->cpool, layout, cursor, &record))
        return false;
    const struct event *event = &record.event;
    if (!event->name || !event->setting.value)
        return true;
    const char *name = event->name->text, *value = event->setting.value->text;
    if (decoder->cpool->is_async_profiler) {
        async_settings__learn(&decoder->async, name, value);
        return true;
    }

    uint64_t ns;
    if (parse_time(value, 1, &ns, &(struct error){ 0 }) != 0)
        return true;
    bool is_period = !decoder->cpool->is_weft && strcmp(name, "period") == 0;
    if (strcmp(name, SETTING_CPU_INTERVAL) == 0 || (is_period && is_about(decoder, &record, JFR_EXECUTION_SAMPLE)))
        decoder->cpu_interval_ns = ns;
    else if (strcmp(name, SETTING_WALL_INTERVAL) == 0)
        decoder->wall_interval_ns = ns;
    else if (is_period && is_about(decoder, &record, JFR_NATIVE_METHOD_SAMPLE))
        decoder->native_interval_ns = ns;
    return true;
}

// Maps a ThreadState's id to JFR_STATE_OF_CPU_SAMPLE, or to an enum thread_state plus one.
static size_t state_of(struct cpool_reader *cpool, uint64_t id)
{
    if (cpool->is_weft)
        return id < COUNT_OF(jfr_thread_states) ? id : 1 + THREAD_SLEEPING;
    const struct symbol *name = cpool_reader__resolve(cpool, cpool->metadata.by_known[JFR_THREAD_STATE], id);
    if (!name)
        return JFR_STATE_OF_CPU_SAMPLE;
    for (size_t state = 0; state < COUNT_OF(jfr_thread_states); state++) {
        if (strcmp(name->text, jfr_thread_states[state]) == 0)
            return state;
    }
    return 1 + THREAD_SLEEPING;
}

static void set_state(struct cpool_reader *cpool, struct jfr_record *record)
{
    size_t state = state_of(cpool, record->state);
    record->event.state = state == JFR_STATE_OF_CPU_SAMPLE ? THREAD_RUNNING : state - 1;
}

// From release 2.10, async-profiler gives STATE_DEFAULT to all samples but those of the wall clock. Before that, its
// CPU samples were STATE_RUNNABLE.
static void complete_async_sample(struct event_decoder *decoder, struct jfr_record *record)
{
    struct cpool_reader *cpool = decoder->cpool;
    size_t state = state_of(cpool, record->state);
    bool has_default_state = cpool_reader__resolve(cpool, cpool->metadata.by_known[JFR_THREAD_STATE], 0);
    bool marks_wall = state == 1 + THREAD_RUNNING ? has_default_state : state != JFR_STATE_OF_CPU_SAMPLE;
    async_settings__classify(&decoder->async, cpool->dict, marks_wall, &record->event);
    if (record->event.kind == EVENT_WALL)
        set_state(cpool, record);
}

static void complete_live(struct cpool_reader *cpool, struct jfr_record *record)
{
    struct event *event = &record->event;
    cpool_reader__object(cpool, record->object, record->root, event);
    event->live.array_length = (int32_t)record->array_elements < 0 ? -1 : (int32_t)record->array_elements;
    if (!cpool->is_weft)
        event->weight = event->live.size;
}

// The JDK writes a safepoint's beginning and each of its operations apart, and leaves out those below a threshold. Each
// becomes one part of the safepoint.
static bool complete_jdk_safepoint(struct event_decoder *decoder, enum jfr_type_id type, struct jfr_record *record)
{
    struct event *event = &record->event;
    if (decoder->cpool->is_weft || (type == JFR_VM_OPERATION && !record->at_safepoint))
        return false;
    event->safepoint.continued = decoder->safepoint_key == event->safepoint.id + 1;
    decoder->safepoint_key = event->safepoint.id + 1;
    if (!event->safepoint.continued)
        decoder->operations_ns = 0;
    if (type == JFR_SAFEPOINT_BEGIN) {
        event->safepoint.reach_ns = event->duration_ns;
    } else if (decoder->operations_ns && event->time_ns <= decoder->operations_start_ns) {
        event->duration_ns -= MIN(decoder->operations_ns, event->duration_ns); // those were nested in this one
        decoder->operations_ns = 0;
    } else {
        decoder->operations_start_ns = event->time_ns;
        decoder->operations_ns = event->duration_ns;
    }
    event->weight = event->duration_ns;
    return true;
}

// Fills in what the record's own fields do not give. Returns false if the record is to be skipped, because it repeats
// another or lacks a required field.
static bool complete(struct event_decoder *decoder, enum jfr_type_id type, struct jfr_record *record)
{
    struct cpool_reader *cpool = decoder->cpool;
    struct event *event = &record->event;
    switch (type) {
    case JFR_EXECUTION_SAMPLE:
        event->weight = decoder->cpu_interval_ns;
        if (cpool->is_async_profiler)
            complete_async_sample(decoder, record);
        return true;
    case JFR_WALL_CLOCK_SAMPLE:
        event->count = (uint32_t)event->count;
        event->weight = event->count * (cpool->is_async_profiler ? async_settings__wall_ns(&decoder->async)
                                                                 : decoder->wall_interval_ns);
        __attribute__((fallthrough));
    case JFR_OFF_CPU:
        set_state(cpool, record);
        return true;
    case JFR_LIVE_OBJECT:
    case JFR_OLD_OBJECT_SAMPLE:
        complete_live(cpool, record);
        return !cpool->is_weft || type == JFR_OLD_OBJECT_SAMPLE;
    case JFR_MALLOC:
        // async-profiler samples one call in each interval of bytes, and gives only that call's own size.
        if (!cpool->is_weft) {
            event->native.size = event->weight;
            event->weight =
                event->weight > decoder->async.malloc_interval ? event->weight : decoder->async.malloc_interval;
        }
        return true;
    case JFR_THREAD_PARK:
    case JFR_MONITOR_ENTER:
    case JFR_MUTEX_WAIT:
        event->lock.timeout_ns = record->timeout_ns;
        event->lock.is_sampled = record->sampled_ns;
        event->weight = record->sampled_ns ? record->sampled_ns : event->duration_ns;
        return true;
    case JFR_SAFEPOINT:
        event->weight = event->duration_ns;
        return true;
    case JFR_PINNED:
        if (!decoder->cpool->is_weft) {
            event->weight = event->duration_ns;
            event->pinned.waiting = WAITING_UNKNOWN;
        }
        return true;
    case JFR_SAFEPOINT_BEGIN:
    case JFR_VM_OPERATION:
        return complete_jdk_safepoint(decoder, type, record);
    case JFR_CPU_TIME_SAMPLE:
        event->name = dictionary__text(cpool->dict, event_kinds[event->kind].second_series);
        return true;
    case JFR_NATIVE_METHOD_SAMPLE:
        event->name = dictionary__text(cpool->dict, event_kinds[event->kind].second_series);
        event->weight = decoder->native_interval_ns;
        return true;
    case JFR_ALLOCATION_IN_TLAB:
    case JFR_ALLOCATION_OUTSIDE_TLAB:
        // Added to the allocation samples, these would count each byte twice, so they become a series of their own.
        if (decoder->has_allocation_samples && !cpool->is_async_profiler)
            event->name = dictionary__text(cpool->dict, event_kinds[event->kind].second_series);
        return true;
    case JFR_CPU_TIME_LOSS:
        event->name = dictionary__text(cpool->dict, "CPU-time samples dropped by the JDK's recorder");
        return true;
    case JFR_DATA_LOSS:
        event->name = dictionary__text(cpool->dict, "bytes of events dropped by the JDK's recorder");
        return true;
    case JFR_SETTING:
        return event->name && event->setting.value;
    case JFR_GAP:
        return event->name && event->gap.affects;
    case JFR_LOSS:
        return event->name;
    case JFR_SAFEPOINT_SYNC:
    case JFR_SAFEPOINT_END:
    case JFR_ACTIVE_SETTING:
        return false;
    default:
        return event->name || !event_kind_has(event->kind, KIND_NAMED_BY_EVENT);
    }
}

bool event_decoder__context(struct event_decoder *decoder, const struct layout *layout, struct jfr_cursor *cursor,
                            struct event_context *context)
{
    struct jfr_record record;
    if (!take_record(decoder->cpool, layout, cursor, &record))
        return false;
    *context = record.event.context;
    return true;
}

bool event_decoder__emit(struct event_decoder *decoder, const struct layout *layout, struct jfr_cursor *cursor,
                         const struct event_context *context, struct event_sink sink)
{
    struct jfr_record record;
    if (!take_record(decoder->cpool, layout, cursor, &record))
        return false;
    struct event *event = &record.event;
    if (context)
        event->context = *context;
    if (!event->process && event->thread)
        event->process = event->thread->info.process;
    if (complete(decoder, layout->known, &record))
        sink.take(sink.context, event);
    return true;
}
