#include "jfr/constants.h"

#include <ctype.h>
#include <stdio.h>
#include <xxhash.h>

#include "jfr/encode.h"
#include "model/frames.h"

#define MODIFIER_NATIVE 0x100
#define LOADER_NAMES 0x80000000U // symbol ids for the loaders' names, above any id of the dictionary

// The values of an entry's fields, in the schema's order.
struct value {
    uint64_t number;
    const char *text;
};
#define VALUES(...) ((const struct value[JFR_MAX_FIELDS]){ __VA_ARGS__ })

static struct value number(uint64_t value)
{
    return (struct value){ .number = value };
}

static struct value text(const char *value)
{
    return (struct value){ .text = value, .number = value ? strlen(value) : 0 };
}

static struct value text_of(const struct symbol *symbol)
{
    return text(symbol ? symbol->text : NULL);
}

static void put_values(struct buffer *out, enum jfr_type_id type, const struct value *values)
{
    for (const struct jfr_field *field = jfr_types[type].fields; field->name; field++, values++) {
        if (field->type == JFR_STRING)
            put_string(out, values->text, values->number);
        else
            put_varint(out, values->number);
    }
}

static uint64_t define(struct constants *constants, enum jfr_type_id type, uint64_t id, const struct value *values)
{
    struct pending_pool *pool = &constants->pools[type];
    size_t before = pool->entries.size;
    put_varint(&pool->entries, id);
    put_values(&pool->entries, type, values);
    pool->count++;
    constants->pending_bytes += pool->entries.size - before;
    return id;
}

// Returns true the first time that the chunk meets `entry`.
static inline bool is_new(struct constants *constants, enum jfr_type_id type, const struct entry *entry)
{
    if (map__number(&constants->pools[type].defined, entry->id))
        return false;
    map__put_number(&constants->pools[type].defined, entry->id, 1);
    return true;
}

void constants__init(struct constants *constants, uint32_t first_node_id)
{
    *constants = (struct constants){ .last_node_id = first_node_id, .pool_offset = jfr_schema__random_pool_offset() };
}

static void forget_defined(struct constants *constants)
{
    for (size_t type = 0; type < JFR_POOLS_END; type++)
        map__free(&constants->pools[type].defined);
    map__free(&constants->packages);
    map__free(&constants->path_nodes);
}

void constants__free(struct constants *constants)
{
    for (size_t type = 0; type < JFR_POOLS_END; type++)
        buffer__free(&constants->pools[type].entries);
    forget_defined(constants);
    array__free(&constants->tick_shifts);
}

uint64_t constants__ticks(const struct constants *constants, uint64_t time_ns)
{
    for (size_t i = constants->tick_shifts.count; i-- > 0;) {
        if (time_ns >= constants->tick_shifts.items[i].from_ns)
            return time_ns + constants->tick_shifts.items[i].ns;
    }
    return time_ns;
}

static uint64_t loader_id(enum type_origin origin)
{
    return origin == TYPE_LIBRARY ? 0 : 1 + origin;
}

static void define_loader(struct constants *constants, enum type_origin origin, const char *name)
{
    uint64_t symbol = define(constants, JFR_SYMBOL, LOADER_NAMES + origin, VALUES(text(name)));
    define(constants, JFR_CLASS_LOADER, loader_id(origin), VALUES([LOADER_NAME] = number(symbol)));
}

void constants__begin_chunk(struct constants *constants)
{
    forget_defined(constants);
    for (size_t id = 0; id < COUNT_OF(jfr_frame_types); id++)
        define(constants, JFR_FRAME_TYPE, id, VALUES(text(jfr_frame_types[id])));
    for (size_t id = 0; id < COUNT_OF(jfr_thread_states); id++)
        define(constants, JFR_THREAD_STATE, id, VALUES(text(jfr_thread_states[id])));
    define_loader(constants, TYPE_APPLICATION, "application");
    define_loader(constants, TYPE_BOOTSTRAP, JFR_BOOTSTRAP_LOADER);
}

uint64_t constants__symbol(struct constants *constants, const struct symbol *symbol)
{
    if (symbol && is_new(constants, JFR_SYMBOL, &symbol->entry))
        define(constants, JFR_SYMBOL, symbol->entry.id, VALUES(text_of(symbol)));
    return symbol ? symbol->entry.id : 0;
}

// Defines a part of a class's name as a Symbol. It takes the class's own id, which no interned symbol has.
static uint64_t define_name_part(struct constants *constants, const struct type *type, size_t start, size_t length)
{
    return define(constants, JFR_SYMBOL, type->entry.id,
                  VALUES({ .text = type->name->text + start, .number = length }));
}

static uint64_t define_package(struct constants *constants, const struct type *type)
{
    const char *name = type->name->text;
    if (type->origin == TYPE_LIBRARY || name[0] == '[')
        return 0;
    size_t length = 0;
    for (size_t i = 0; name[i]; i++) {
        if (name[i] == '/' && name[i + 1] && !isdigit((unsigned char)name[i + 1])) // a hidden class ends in /0x1234
            length = i;
    }
    if (!length)
        return 0;
    // A package takes the id of the first of its classes that the chunk defines.
    uint64_t hash = XXH3_64bits_withSeed(name, length, map_multiplier), id = map__number(&constants->packages, hash);
    if (id)
        return id;
    map__put_number(&constants->packages, hash, type->entry.id);
    return define(constants, JFR_PACKAGE, type->entry.id, VALUES(number(define_name_part(constants, type, 0, length))));
}

static uint64_t define_class_name(struct constants *constants, const struct type *type)
{
    const char *name = type->name->text;
    if (type->origin != TYPE_LIBRARY || name[0] != '[')
        return constants__symbol(constants, type->name);
    // Readers would parse [vdso] as an array.
    size_t start = strspn(name, "[");
    return define_name_part(constants, type, start, strcspn(name + start, "]"));
}

uint64_t constants__type(struct constants *constants, const struct type *type)
{
    if (type && type->name && is_new(constants, JFR_CLASS, &type->entry))
        define(constants, JFR_CLASS, type->entry.id,
               VALUES([CLASS_LOADER] = number(loader_id(type->origin)),
                      [CLASS_NAME] = number(define_class_name(constants, type)),
                      [CLASS_PACKAGE] = number(define_package(constants, type)),
                      [CLASS_BUILD_ID] = number(constants__symbol(constants, type->build_id))));
    return type ? type->entry.id : 0;
}

static void define_method(struct constants *constants, const struct method *method)
{
    define(constants, JFR_METHOD, method->entry.id,
           VALUES([METHOD_TYPE] = number(constants__type(constants, method->type)),
                  [METHOD_NAME] = number(constants__symbol(constants, method->name)),
                  [METHOD_DESCRIPTOR] = number(constants__symbol(constants, method->descriptor)),
                  [METHOD_MODIFIERS] = number(method->type->origin == TYPE_LIBRARY ? MODIFIER_NATIVE : 0)));
    if (method->address)
        define(constants, JFR_FUNCTION_ADDRESS, method->entry.id, VALUES(number(method->address)));
}

// The [truncated] marker is the outermost frame, or lies just inside the frame that names the process.
static bool is_truncated(const struct stack *stack)
{
    for (size_t i = stack->depth > 2 ? stack->depth - 2 : 0; i < stack->depth; i++) {
        if (frame__is_marker(stack->frames[i]) && strcmp(stack->frames[i]->method->name->text, MARKER_TRUNCATED) == 0)
            return true;
    }
    return false;
}

uint64_t constants__stack(struct constants *constants, const struct stack *stack)
{
    if (!stack || !is_new(constants, JFR_STACK_TRACE, &stack->entry))
        return stack ? stack->entry.id : 0;

    define(constants, JFR_STACK_TRACE, stack->entry.id,
           VALUES([TRACE_TRUNCATED] = number(is_truncated(stack)), [TRACE_FRAMES] = number(stack->depth)));
    struct buffer *out = &constants->pools[JFR_STACK_TRACE].entries;
    uint8_t *start = buffer__room(out, stack->depth * 4 * MAX_VARINT_BYTES), *next = start;
    // Frames and methods are scattered over the heap. Prefetching lets their cache misses overlap.
    for (size_t i = 0; i < stack->depth; i++)
        __builtin_prefetch(stack->frames[i]->method);
    for (size_t i = 0; i < stack->depth; i++) {
        const struct frame *frame = stack->frames[i];
        if (is_new(constants, JFR_METHOD, &frame->method->entry))
            define_method(constants, frame->method);
        next += encode_varint(next, frame->method->entry.id);
        next += encode_varint(next, frame->line);
        next += encode_varint(next, frame->bci);
        next += encode_varint(next, frame->kind);
    }
    out->size += next - start;
    constants->pending_bytes += next - start;
    return stack->entry.id;
}

// Mission Control drops a thread's process but shows its group, so each process is a group as well.
static void define_group(struct constants *constants, const struct process *process)
{
    const struct process_info *info = &process->info;
    const struct symbol *place = info->pod ? info->pod : info->container;
    char *name = mem_format("%s%s%s (%u)", place ? place->text : "", place ? ": " : "",
                            info->name ? info->name->text : "", info->pid);
    define(constants, JFR_THREAD_GROUP, process->entry.id,
           VALUES([GROUP_NAME] = text(name), [GROUP_PROCESS] = number(process->entry.id)));
    free(name);
}

uint64_t constants__process(struct constants *constants, const struct process *process)
{
    if (!process || !is_new(constants, JFR_PROCESS, &process->entry))
        return process ? process->entry.id : 0;

    const struct process_info *info = &process->info;
    define_group(constants, process);
    return define(
        constants, JFR_PROCESS, process->entry.id,
        VALUES([PROCESS_PID] = number(info->pid), [PROCESS_SEEN] = number(constants__ticks(constants, info->start_ns)),
               [PROCESS_NAME] = text_of(info->name), [PROCESS_CONTAINER_ID] = text_of(info->container_id),
               [PROCESS_CONTAINER] = text_of(info->container), [PROCESS_POD] = text_of(info->pod),
               [PROCESS_NAMESPACE] = text_of(info->pod_namespace), [PROCESS_POD_UID] = text_of(info->pod_uid)));
}

uint64_t constants__thread(struct constants *constants, const struct thread *thread)
{
    if (!thread || !is_new(constants, JFR_THREAD, &thread->entry))
        return thread ? thread->entry.id : 0;

    const struct thread_info *info = &thread->info;
    uint64_t process = constants__process(constants, info->process);
    uint64_t carrier = constants__symbol(constants, info->carrier_name);
    return define(constants, JFR_THREAD, thread->entry.id,
                  VALUES([THREAD_OS_NAME] = text_of(info->os_name), [THREAD_OS_ID] = number(info->tid),
                         [THREAD_JAVA_NAME] = text_of(info->java_name), [THREAD_JAVA_ID] = number(info->java_id),
                         [THREAD_GROUP] = number(process), [THREAD_PROCESS] = number(process),
                         [THREAD_VIRTUAL] = number(info->is_virtual), [THREAD_CARRIER_NAME] = number(carrier)));
}

// Defines a node of a path to a GC root. Nodes are deduplicated by content, so that the objects in one container share
// the rest of their path. A node gets a new id in each chunk, since the same object may have another referrer by then.
static uint64_t define_path_node(struct constants *constants, enum jfr_type_id type, const struct value *values)
{
    size_t fields = 0;
    while (jfr_types[type].fields[fields].name)
        fields++;
    uint64_t hash = XXH3_64bits_withSeed(values, fields * sizeof(*values), type); // equal texts are one symbol
    uint64_t id = map__number(&constants->path_nodes, hash);
    if (id)
        return id;
    constants->last_node_id = constants->last_node_id % INT32_MAX + 1;
    map__put_number(&constants->path_nodes, hash, constants->last_node_id);
    return define(constants, type, constants->last_node_id, values);
}

static uint64_t define_reference(struct constants *constants, const struct reference *step, uint64_t referrer)
{
    uint64_t array = 0, field = 0;
    if (step->field)
        field = define_path_node(constants, JFR_OLD_OBJECT_FIELD, VALUES(text_of(step->field)));
    else if (step->array_length)
        array = define_path_node(
            constants, JFR_OLD_OBJECT_ARRAY,
            VALUES([ARRAY_SIZE] = number(step->array_length), [ARRAY_INDEX] = number(step->array_index)));
    return define_path_node(constants, JFR_REFERENCE,
                            VALUES([REFERENCE_ARRAY] = number(array), [REFERENCE_FIELD] = number(field),
                                   [REFERENCE_OBJECT] = number(referrer), [REFERENCE_SKIP] = number(step->skipped)));
}

static uint64_t define_object(struct constants *constants, uint64_t id, const struct type *type, uint64_t reference)
{
    return define_path_node(
        constants, JFR_OLD_OBJECT,
        VALUES([OBJECT_ADDRESS] = number(id), [OBJECT_TYPE] = number(constants__type(constants, type)),
               [OBJECT_REFERRER] = number(reference)));
}

uint64_t constants__object(struct constants *constants, const struct event *event)
{
    const struct root_path *path = event->live.path;
    uint64_t reference = 0;
    for (size_t i = path ? path->length : 0; i > 1; i--) {
        const struct reference *step = &path->steps[i - 1];
        reference =
            define_reference(constants, step - 1, define_object(constants, step->object_id, step->type, reference));
    }
    return define_object(constants, event->live.object_id, event->type, reference);
}

uint64_t constants__root(struct constants *constants, const struct root_path *path)
{
    if (!path)
        return 0;
    return define_path_node(constants, JFR_GC_ROOT,
                            VALUES([ROOT_DESCRIPTION] = text_of(path->root_description),
                                   [ROOT_SYSTEM] = text_of(path->root_system), [ROOT_TYPE] = text_of(path->root_type)));
}

void constants__put(struct constants *constants, struct buffer *out)
{
    // A pool without entries is fatal to the JDK's reader.
    size_t used = 0;
    for (size_t type = 0; type < JFR_POOLS_END; type++)
        used += constants->pools[type].count > 0;
    put_varint(out, used);

    for (size_t type = 0; type < JFR_POOLS_END; type++) {
        struct pending_pool *pool = &constants->pools[type];
        if (!pool->count)
            continue;
        put_varint(out, jfr_schema__file_id(type, constants->pool_offset));
        put_varint(out, pool->count);
        buffer__append(out, pool->entries.bytes, pool->entries.size);
        buffer__free(&pool->entries);
        pool->count = 0;
    }
    constants->pending_bytes = 0;
}
