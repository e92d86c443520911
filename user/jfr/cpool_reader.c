// Each layout's `constants` map starts out with an odd number for each id: twice the entry's offset in the checkpoints,
// plus one. When the entry is first needed, the pointer to its interned object replaces that number.
#include "jfr/cpool_reader.h"

#include <string.h>

#include "base/clock.h"
#include "model/frames.h"

#define MAX_FRAMES 65536 // the JDK's recorder stops at 2,048
#define MAX_STEPS 1024
#define MAX_RESERVED 65536 // a pool's count may be false, so no more than this is reserved
#define FRAME_CACHE_BITS 13

// A direct-mapped cache, which saves most frames the look-ups of their method and frame type, and their interning.
struct cached_frame {
    uint64_t method, place, type;
    const struct frame *frame;
};

// The fields of an entry. Those that the file lacks are zero.
struct entry_values {
    const struct layout *layout;
    union jfr_value values[JFR_MAX_VALUES];
};

void cpool_reader__reset(struct cpool_reader *cpool)
{
    metadata__free(&cpool->metadata);
    cpool->checkpoints.size = 0;
    free(cpool->frame_cache);
    cpool->frame_cache = NULL;
    map__free(&cpool->label_sets);
    memset((void *)cpool->frame_types, 0, sizeof(cpool->frame_types));
}

void cpool_reader__free(struct cpool_reader *cpool)
{
    cpool_reader__reset(cpool);
    buffer__free(&cpool->checkpoints);
    array__free(&cpool->frames);
    array__free(&cpool->steps);
}

static bool is_text(const struct layout *type)
{
    return type->encoding == AS_STRING ||
           (type->fields.count == 1 && type->fields.items->encoding == AS_STRING && !type->fields.items->is_array);
}

const char *cpool_reader__index(struct cpool_reader *cpool, struct jfr_cursor *cursor)
{
    for (int i = 0; i < 3; i++) // start, duration and the offset of the previous checkpoint
        take_varint(cursor);
    take_byte(cursor);
    for (size_t pools = take_count(cursor); pools && !cursor->failed; pools--) {
        struct layout *type = map__get(&cpool->metadata.layouts, take_varint(cursor));
        if (!type)
            return "a pool of constants has a type that the metadata does not declare";
        bool wanted = type->known || is_text(type);
        size_t count = take_count(cursor);
        if (wanted)
            map__reserve(&type->constants, count < MAX_RESERVED ? count : MAX_RESERVED);
        for (; count && !cursor->failed; count--) {
            uint64_t id = take_varint(cursor);
            if (wanted && !map__number(&type->constants, id)) // the first definition counts, as in the JDK
                map__put_number(&type->constants, id, 2 * (cursor->at - cpool->checkpoints.bytes) + 1);
            layout__skip(type, cursor);
        }
    }
    return cursor->failed ? "a pool of constants does not fit its record" : NULL;
}

static int64_t ticks_to_ns(const struct cpool_reader *cpool, int64_t ticks)
{
    if (cpool->ticks_per_second == SECOND)
        return ticks;
    double ns = (double)ticks * SECOND / (double)cpool->ticks_per_second;
    return ns > -9e18 && ns < 9e18 ? (int64_t)ns : 0;
}

uint64_t cpool_reader__span(const struct cpool_reader *cpool, const struct layout_field *field, uint64_t value)
{
    if ((int64_t)value < 0) // not available
        return 0;
    return field->unit_ns ? value * field->unit_ns : (uint64_t)ticks_to_ns(cpool, (int64_t)value);
}

uint64_t cpool_reader__time(const struct cpool_reader *cpool, const struct layout_field *field, uint64_t value)
{
    if (field->unit_ns)
        return value * field->unit_ns;
    return cpool->start_ns + ticks_to_ns(cpool, (int64_t)(value - cpool->start_ticks));
}

static const uint8_t *end_of_checkpoints(const struct cpool_reader *cpool)
{
    return cpool->checkpoints.bytes + cpool->checkpoints.size;
}

static struct jfr_cursor cursor_at(const struct cpool_reader *cpool, uint64_t tagged_offset)
{
    return (struct jfr_cursor){ .at = cpool->checkpoints.bytes + tagged_offset / 2, .end = end_of_checkpoints(cpool) };
}

static const struct symbol *take_symbol(struct cpool_reader *cpool, struct jfr_cursor cursor, bool may_be_pool_id)
{
    uint8_t tag = take_byte(&cursor);
    struct layout *strings = cpool->metadata.by_known[JFR_STRING];
    if (tag == JFR_TAG_POOL && may_be_pool_id)
        return cpool_reader__resolve(cpool, strings, take_varint(&cursor));
    if (tag == JFR_TAG_NULL || tag == JFR_TAG_POOL)
        return NULL;
    if (tag == JFR_TAG_UTF8) {
        size_t size = take_count(&cursor);
        return dictionary__symbol(cpool->dict, (const char *)cursor.at, size);
    }
    char text[2 * MAX_SYMBOL_BYTES];
    return dictionary__symbol(cpool->dict, text, take_text(&cursor, tag, text, sizeof(text)));
}

const struct symbol *cpool_reader__text(struct cpool_reader *cpool, const struct layout_field *field,
                                        union jfr_value value, const uint8_t *end)
{
    if (!field->is_pooled)
        return take_symbol(cpool, (struct jfr_cursor){ .at = value.at, .end = end }, true);
    bool is_not_text =
        field->type->known && !jfr_types[field->type->known].is_simple && field->type->known != JFR_STRING;
    return is_not_text ? NULL : cpool_reader__resolve(cpool, field->type, value.number);
}

static const struct symbol *text_in(struct cpool_reader *cpool, const struct entry_values *entry, int index)
{
    const struct layout_field *field = entry->layout->by_known[index];
    return field ? cpool_reader__text(cpool, field, entry->values[index], end_of_checkpoints(cpool)) : NULL;
}

static const void *object_in(struct cpool_reader *cpool, const struct entry_values *entry, int index)
{
    const struct layout_field *field = entry->layout->by_known[index];
    return field ? cpool_reader__resolve(cpool, field->type, entry->values[index].number) : NULL;
}

static const struct symbol *or_else(struct cpool_reader *cpool, const struct symbol *symbol, const char *otherwise)
{
    return symbol ? symbol : dictionary__text(cpool->dict, otherwise);
}

// Decodes an entry of a type that is never interned. Returns false if there is no such entry.
static bool look_up(struct cpool_reader *cpool, enum jfr_type_id type, uint64_t id, struct entry_values *entry)
{
    *entry = (struct entry_values){ .layout = cpool->metadata.by_known[type] };
    uint64_t tagged_offset = entry->layout && id ? map__number(&entry->layout->constants, id) : 0;
    if (!(tagged_offset & 1))
        return false;
    struct jfr_cursor cursor = cursor_at(cpool, tagged_offset);
    layout__take(entry->layout, &cursor, entry->values);
    return true;
}

static const struct type *make_type(struct cpool_reader *cpool, const struct entry_values *entry)
{
    enum type_origin origin = cpool->is_weft ? TYPE_LIBRARY : TYPE_BOOTSTRAP;
    struct entry_values loader;
    if (look_up(cpool, JFR_CLASS_LOADER, entry->values[CLASS_LOADER].number, &loader)) {
        const struct symbol *loader_name = object_in(cpool, &loader, LOADER_NAME);
        origin =
            loader_name && strcmp(loader_name->text, JFR_BOOTSTRAP_LOADER) == 0 ? TYPE_BOOTSTRAP : TYPE_APPLICATION;
    }
    const struct symbol *name = or_else(cpool, object_in(cpool, entry, CLASS_NAME), "");
    return origin == TYPE_LIBRARY ? dictionary__library(cpool->dict, name, object_in(cpool, entry, CLASS_BUILD_ID))
                                  : dictionary__type(cpool->dict, name, origin);
}

static const struct method *make_method(struct cpool_reader *cpool, uint64_t id, const struct entry_values *entry)
{
    const struct type *type = object_in(cpool, entry, METHOD_TYPE);
    const struct symbol *descriptor = or_else(cpool, object_in(cpool, entry, METHOD_DESCRIPTOR), "()V");
    // No Java method has the descriptors that async-profiler gives to native and kernel code.
    if (!type || strcmp(descriptor->text, "()L;") == 0 || strcmp(descriptor->text, "(Lk;)L;") == 0)
        type = dictionary__library(cpool->dict, or_else(cpool, type ? type->name : NULL, ""),
                                   type ? type->build_id : NULL);
    struct entry_values address;
    bool has_address =
        type->origin == TYPE_LIBRARY && !cpool->drops_addresses && look_up(cpool, JFR_FUNCTION_ADDRESS, id, &address);
    return dictionary__method_at(cpool->dict, type, or_else(cpool, object_in(cpool, entry, METHOD_NAME), "[unknown]"),
                                 descriptor, has_address ? address.values[0].number : 0);
}

static enum frame_kind kind_of(struct cpool_reader *cpool, const struct symbol *description)
{
    for (int kind = 0; kind < FRAME_KIND_COUNT; kind++) {
        if (!cpool->frame_types[kind])
            cpool->frame_types[kind] = dictionary__text(cpool->dict, jfr_frame_types[kind]);
        if (cpool->frame_types[kind] == description)
            return kind;
    }
    return FRAME_COMPILED;
}

static const struct frame *make_frame(struct cpool_reader *cpool, const struct entry_values *entry)
{
    const struct method *method = object_in(cpool, entry, STACK_FRAME_METHOD);
    if (!method)
        return dictionary__marker(cpool->dict, MARKER_BROKEN("undefined method"));
    enum frame_kind kind = kind_of(cpool, object_in(cpool, entry, STACK_FRAME_TYPE));
    int32_t line = (int32_t)entry->values[STACK_FRAME_LINE].number;
    return dictionary__frame(cpool->dict, method, kind, line < 0 ? 0 : line, entry->values[STACK_FRAME_BCI].number);
}

static bool has_standard_frame_layout(const struct layout *layout)
{
    bool usual = layout->is_all_varints && layout->fields.count == STACK_FRAME_TYPE + 1;
    for (int i = 0; usual && i <= STACK_FRAME_TYPE; i++)
        usual = layout->fields.items[i].known == i;
    return usual;
}

static void take_frames(struct cpool_reader *cpool, const struct layout *layout, struct jfr_cursor cursor, size_t depth)
{
    if (!cpool->frame_cache)
        cpool->frame_cache = mem_zeroed(1 << FRAME_CACHE_BITS, sizeof(struct cached_frame));
    struct entry_values entry = { .layout = layout };
    union jfr_value *values = entry.values;
    bool usual = has_standard_frame_layout(layout);

    for (size_t i = 0; i < depth; i++) {
        if (usual) {
            for (int field = 0; field <= STACK_FRAME_TYPE; field++)
                values[field].number = take_varint(&cursor);
        } else {
            struct jfr_cursor rest = cursor; // so that `cursor` can stay in registers
            layout__take(layout, &rest, values);
            cursor = rest;
        }
        uint64_t method = values[STACK_FRAME_METHOD].number, type = values[STACK_FRAME_TYPE].number;
        uint64_t place = values[STACK_FRAME_LINE].number << 32 | (uint32_t)values[STACK_FRAME_BCI].number;
        uint64_t hash = (method * 0xd6e8feb86659fd93 + place * 8 + type) * 0x9e3779b97f4a7c15;
        struct cached_frame *cached = &cpool->frame_cache[hash >> (64 - FRAME_CACHE_BITS)];
        if (!cached->frame || cached->method != method || cached->place != place || cached->type != type)
            *cached = (struct cached_frame){ method, place, type, make_frame(cpool, &entry) };
        cpool->frames.items[i] = cached->frame;
    }
}

static const struct stack *make_stack(struct cpool_reader *cpool, const struct entry_values *entry)
{
    const struct layout_field *field = entry->layout->by_known[TRACE_FRAMES];
    if (!field)
        return NULL;
    struct jfr_cursor cursor = { .at = entry->values[TRACE_FRAMES].at, .end = end_of_checkpoints(cpool) };
    size_t depth = take_count(&cursor);
    // weft's own stacks have the marker already.
    bool truncated = depth > MAX_FRAMES || (entry->values[TRACE_TRUNCATED].number && !cpool->is_weft);
    if (depth > MAX_FRAMES)
        depth = MAX_FRAMES;

    array__reserve(&cpool->frames, depth + 1);
    take_frames(cpool, field->type, cursor, depth);
    if (truncated)
        cpool->frames.items[depth++] = dictionary__marker(cpool->dict, MARKER_TRUNCATED);
    return dictionary__stack(cpool->dict, cpool->frames.items, depth);
}

static const struct process *make_process(struct cpool_reader *cpool, const struct entry_values *entry)
{
    const struct layout_field *seen = entry->layout->by_known[PROCESS_SEEN];
    struct process_info info = {
        .pid = entry->values[PROCESS_PID].number,
        .start_ns = seen ? cpool_reader__time(cpool, seen, entry->values[PROCESS_SEEN].number) : 0,
        .name = or_else(cpool, text_in(cpool, entry, PROCESS_NAME), ""),
        .container_id = text_in(cpool, entry, PROCESS_CONTAINER_ID),
        .container = text_in(cpool, entry, PROCESS_CONTAINER),
        .pod = text_in(cpool, entry, PROCESS_POD),
        .pod_namespace = text_in(cpool, entry, PROCESS_NAMESPACE),
        .pod_uid = text_in(cpool, entry, PROCESS_POD_UID),
    };
    return dictionary__process(cpool->dict, &info);
}

static const struct thread *make_thread(struct cpool_reader *cpool, const struct entry_values *entry)
{
    struct thread_info info = {
        .process = object_in(cpool, entry, THREAD_PROCESS),
        .tid = entry->values[THREAD_OS_ID].number,
        .os_name = or_else(cpool, text_in(cpool, entry, THREAD_OS_NAME), ""),
        .java_name = text_in(cpool, entry, THREAD_JAVA_NAME),
        .java_id = entry->values[THREAD_JAVA_ID].number,
        .is_virtual = entry->values[THREAD_VIRTUAL].number,
        .carrier_name = text_in(cpool, entry, THREAD_CARRIER_NAME),
    };
    return dictionary__thread(cpool->dict, &info);
}

// None of these types refers to itself, even indirectly, so no file can make this recurse without end.
static const void *make_object(struct cpool_reader *cpool, const struct layout *type, uint64_t id,
                               struct jfr_cursor cursor)
{
    if (!type->known || type->known == JFR_STRING || jfr_types[type->known].is_simple)
        return is_text(type) ? take_symbol(cpool, cursor, type->known != JFR_STRING) : NULL;

    struct entry_values entry = { .layout = type };
    layout__take(type, &cursor, entry.values);
    switch (type->known) {
    case JFR_CLASS:
        return make_type(cpool, &entry);
    case JFR_METHOD:
        return make_method(cpool, id, &entry);
    case JFR_STACK_TRACE:
        return make_stack(cpool, &entry);
    case JFR_PROCESS:
        return make_process(cpool, &entry);
    case JFR_THREAD_GROUP:
        return object_in(cpool, &entry, GROUP_PROCESS);
    case JFR_THREAD:
        return make_thread(cpool, &entry);
    default:
        return NULL;
    }
}

const void *cpool_reader__resolve(struct cpool_reader *cpool, struct layout *type, uint64_t id)
{
    if (!type || !type->constants.slots)
        return NULL;
    struct map_slot *slot = map__slot(&type->constants, id);
    if (!(slot->number & 1))
        return slot->value;
    const void *object = make_object(cpool, type, id, cursor_at(cpool, slot->number));
    if (object)
        slot->value = (void *)object;
    return object;
}

const struct label_set *cpool_reader__labels(struct cpool_reader *cpool, struct layout *symbols, uint64_t id)
{
    const struct symbol *text = cpool_reader__resolve(cpool, symbols, id);
    const struct label_set *labels = text ? map__get(&cpool->label_sets, (uintptr_t)text) : NULL;
    if (text && !labels && (labels = dictionary__parse_labels(cpool->dict, text->text)))
        map__put(&cpool->label_sets, (uintptr_t)text, labels);
    return labels;
}

// Fills in how the next object on the path refers to `step`, and returns the id of that next object.
static uint64_t read_referrer(struct cpool_reader *cpool, uint64_t reference_id, struct reference *step)
{
    struct entry_values reference, detail;
    if (!look_up(cpool, JFR_REFERENCE, reference_id, &reference))
        return 0;
    step->skipped = reference.values[REFERENCE_SKIP].number;
    if (look_up(cpool, JFR_OLD_OBJECT_FIELD, reference.values[REFERENCE_FIELD].number, &detail))
        step->field = text_in(cpool, &detail, 0);
    if (look_up(cpool, JFR_OLD_OBJECT_ARRAY, reference.values[REFERENCE_ARRAY].number, &detail)) {
        step->array_length = detail.values[ARRAY_SIZE].number;
        step->array_index = detail.values[ARRAY_INDEX].number;
    }
    return reference.values[REFERENCE_OBJECT].number;
}

void cpool_reader__object(struct cpool_reader *cpool, uint64_t object, uint64_t root, struct event *event)
{
    struct entry_values entry;
    cpool->steps.count = 0;
    while (cpool->steps.count < MAX_STEPS && look_up(cpool, JFR_OLD_OBJECT, object, &entry)) {
        struct reference step = { .object_id = entry.values[OBJECT_ADDRESS].number,
                                  .type = object_in(cpool, &entry, OBJECT_TYPE) };
        object = read_referrer(cpool, entry.values[OBJECT_REFERRER].number, &step);
        array__push(&cpool->steps, step);
    }
    if (!cpool->steps.count)
        return;
    event->live.object_id = cpool->steps.items[0].object_id;
    event->type = cpool->steps.items[0].type;

    cpool->path = (struct root_path){ .steps = cpool->steps.items, .length = cpool->steps.count };
    bool has_root = look_up(cpool, JFR_GC_ROOT, root, &entry);
    if (has_root) {
        cpool->path.root_system = text_in(cpool, &entry, ROOT_SYSTEM);
        cpool->path.root_type = text_in(cpool, &entry, ROOT_TYPE);
        cpool->path.root_description = text_in(cpool, &entry, ROOT_DESCRIPTION);
    }
    if (has_root || cpool->path.length > 1)
        event->live.path = &cpool->path;
}
