#include "jfr/translator.h"

#include <string.h>

#include "base/units.h"

static void store(struct resolver *resolver, const struct jfr_field *wanted, const struct layout_field *field,
                  union jfr_value value, const uint8_t *end, void *member)
{
    switch (wanted->type) {
    case JFR_STRING:
        *(const void **)member = resolver__text(resolver, field, value, end);
        return;
    case JFR_THREAD:
    case JFR_THREAD_GROUP:
    case JFR_STACK_TRACE:
    case JFR_CLASS:
    case JFR_SYMBOL:
        *(const void **)member = resolver__thing(resolver, field->type, value.number);
        return;
    case JFR_BOOLEAN:
        *(bool *)member = value.number;
        return;
    default:
        break;
    }
    if (wanted->unit == UNIT_TIME)
        value.number = resolver__time(resolver, field, value.number);
    else if (wanted->unit == UNIT_SPAN || wanted->unit == UNIT_NANOSECONDS)
        value.number = resolver__span(resolver, field, value.number);
    if (wanted->size == sizeof(uint32_t))
        *(uint32_t *)member = value.number;
    else
        *(uint64_t *)member = value.number;
}

static bool take_record(struct resolver *resolver, const struct layout *layout, struct jfr_cursor *cursor,
                        struct jfr_record *record)
{
    union jfr_value values[JFR_MOST_FIELDS];
    layout__take(layout, cursor, values);
    if (cursor->failed)
        return false;

    const struct jfr_type *type = &jfr_types[layout->known];
    // A copy of constant size is quicker than clearing, which compilers do with a string instruction.
    static const struct jfr_record blank = { .event.count = 1, .array_elements = JFR_NO_INT };
    *record = blank;
    record->event.kind = type->kind;
    // async-profiler's CPU samples may turn out to be of the wall clock.
    unsigned kinds = 1U << type->kind | (type->kind == EVENT_CPU) << EVENT_WALL;
    bool skips_stack = (resolver->skimmed_kinds & kinds) == kinds;
    for (int i = 0; type->fields[i].name; i++) {
        if (layout->by_known[i] && !(skips_stack && type->fields[i].type == JFR_STACK_TRACE))
            store(resolver, &type->fields[i], layout->by_known[i], values[i], cursor->end,
                  (char *)record + type->fields[i].offset);
    }
    return true;
}

static bool is_about(const struct translator *translator, const struct jfr_record *setting, enum jfr_type_id type)
{
    const struct layout *owner = map__get(&translator->resolver->metadata.layouts, setting->setting_owner);
    return owner && owner->known == type;
}

bool translator__learn(struct translator *translator, const struct layout *layout, struct jfr_cursor *cursor)
{
    struct jfr_record record;
    if (!take_record(translator->resolver, layout, cursor, &record))
        return false;
    const struct event *event = &record.event;
    if (!event->name || !event->setting.value)
        return true;
    const char *name = event->name->text, *value = event->setting.value->text;
    if (translator->resolver->is_async_profiler) {
        async_settings__learn(&translator->async, name, value);
        return true;
    }

    uint64_t ns;
    if (parse_time(value, 1, &ns, &(struct error){ 0 }) != 0)
        return true;
    bool is_period = !translator->resolver->is_weft && strcmp(name, "period") == 0;
    if (strcmp(name, SETTING_CPU_INTERVAL) == 0 || (is_period && is_about(translator, &record, JFR_EXECUTION_SAMPLE)))
        translator->cpu_interval_ns = ns;
    else if (strcmp(name, SETTING_WALL_INTERVAL) == 0)
        translator->wall_interval_ns = ns;
    else if (is_period && is_about(translator, &record, JFR_NATIVE_METHOD_SAMPLE))
        translator->native_interval_ns = ns;
    return true;
}

// JFR_STATE_OF_CPU_SAMPLE, or a thread_state plus one.
static size_t state_of(struct resolver *resolver, uint64_t id)
{
    if (resolver->is_weft)
        return id < COUNT_OF(jfr_thread_states) ? id : 1 + THREAD_SLEEPING;
    const struct symbol *name = resolver__thing(resolver, resolver->metadata.by_known[JFR_THREAD_STATE], id);
    if (!name)
        return JFR_STATE_OF_CPU_SAMPLE;
    for (size_t state = 0; state < COUNT_OF(jfr_thread_states); state++) {
        if (strcmp(name->text, jfr_thread_states[state]) == 0)
            return state;
    }
    return 1 + THREAD_SLEEPING;
}

static void set_state(struct resolver *resolver, struct jfr_record *record)
{
    size_t state = state_of(resolver, record->state);
    record->event.state = state == JFR_STATE_OF_CPU_SAMPLE ? THREAD_RUNNING : state - 1;
}

// Since 2.10 async-profiler has STATE_DEFAULT for all but the wall clock. Before that its CPU samples were runnable.
static void complete_async_sample(struct translator *translator, struct jfr_record *record)
{
    struct resolver *resolver = translator->resolver;
    size_t state = state_of(resolver, record->state);
    bool has_default_state = resolver__thing(resolver, resolver->metadata.by_known[JFR_THREAD_STATE], 0);
    bool marks_wall = state == 1 + THREAD_RUNNING ? has_default_state : state != JFR_STATE_OF_CPU_SAMPLE;
    async_settings__classify(&translator->async, resolver->profile, marks_wall, &record->event);
    if (record->event.kind == EVENT_WALL)
        set_state(resolver, record);
}

static void complete_live(struct resolver *resolver, struct jfr_record *record)
{
    struct event *event = &record->event;
    resolver__object(resolver, record->object, record->root, event);
    event->live.array_length = (int32_t)record->array_elements < 0 ? -1 : (int32_t)record->array_elements;
    if (!resolver->is_weft)
        event->weight = event->live.size;
}

// Sets what the record's own fields do not say. False if the record only repeats another.
static bool complete(struct translator *translator, enum jfr_type_id type, struct jfr_record *record)
{
    struct resolver *resolver = translator->resolver;
    struct event *event = &record->event;
    switch (type) {
    case JFR_EXECUTION_SAMPLE:
        event->weight = translator->cpu_interval_ns;
        if (resolver->is_async_profiler)
            complete_async_sample(translator, record);
        return true;
    case JFR_WALL_CLOCK_SAMPLE:
        event->count = (uint32_t)event->count;
        event->weight = event->count * (resolver->is_async_profiler ? async_settings__wall_ns(&translator->async)
                                                                    : translator->wall_interval_ns);
        __attribute__((fallthrough));
    case JFR_OFF_CPU:
        set_state(resolver, record);
        return true;
    case JFR_LIVE_OBJECT:
    case JFR_OLD_OBJECT_SAMPLE:
        complete_live(resolver, record);
        return !resolver->is_weft || type == JFR_OLD_OBJECT_SAMPLE;
    case JFR_THREAD_PARK:
    case JFR_MONITOR_ENTER:
        event->lock.timeout_ns = record->timeout_ns;
        event->weight = event->duration_ns;
        return true;
    case JFR_CPU_TIME_SAMPLE:
        event->name = profile__text(resolver->profile, SERIES_CPU_TIME);
        return true;
    case JFR_NATIVE_METHOD_SAMPLE:
        event->name = profile__text(resolver->profile, SERIES_NATIVE);
        event->weight = translator->native_interval_ns;
        return true;
    case JFR_ALLOCATION_IN_TLAB:
    case JFR_ALLOCATION_OUTSIDE_TLAB:
        // Beside allocation samples they would count each byte twice.
        if (translator->has_allocation_samples && !resolver->is_async_profiler)
            event->name = profile__text(resolver->profile, SERIES_TLAB);
        return true;
    case JFR_CPU_TIME_LOSS:
        event->name = profile__text(resolver->profile, "CPU-time samples dropped by the JDK's recorder");
        return true;
    case JFR_DATA_LOSS:
        event->name = profile__text(resolver->profile, "bytes of events dropped by the JDK's recorder");
        return true;
    case JFR_SETTING:
        return event->name && event->setting.value;
    case JFR_GAP:
        return event->name && event->gap.affects;
    case JFR_PERF_SAMPLE:
    case JFR_LOSS:
        return event->name;
    case JFR_ACTIVE_SETTING:
        return false;
    default:
        return true;
    }
}

bool translator__emit(struct translator *translator, const struct layout *layout, struct jfr_cursor *cursor,
                      struct event_sink sink)
{
    struct jfr_record record;
    if (!take_record(translator->resolver, layout, cursor, &record))
        return false;
    if (!record.event.process && record.event.thread)
        record.event.process = record.event.thread->facts.process;
    if (complete(translator, layout->known, &record))
        sink.take(sink.context, &record.event);
    return true;
}
