// Finds a thread's current OpenTelemetry span. BPF runs this code for the thread that it has interrupted, and weft for
// a thread that stays blocked. Nothing else changes a thread's context, so in both cases the context stands still.
//
// The Java library keeps the context in a ThreadLocal, as an array of keys and values:
//
//     Thread.threadLocals.table[hash].value   ArrayBasedContext
//         .entries[after SpanContextKey.KEY]  SdkSpan, or PropagatedSpan if it does not record
//             .context.traceId and .spanId    Strings of hexadecimal digits
//
// The agent adds the request's outermost span in this process, under LocalRootSpan.KEY. Each object's class is checked
// before its fields are read, and any doubt leaves the sample without a span.
#pragma once

#include "oops.h"

// In BPF each step is a global function, which the verifier checks once. They call each other as little as they can,
// since the stack is nearly full below the hook for a thread that resumes. OOP_READ gets the layout as its source.
#ifdef __bpf__
#define SPAN_STEP __noinline
#else
#define SPAN_STEP static
#endif

#define SPAN_READER(layout) { .format = &(layout)->oops, .source = (void *)(layout) }
#define READ_FAILED 1 // in place of an object
#define MAX_PROBES 32 // a ThreadLocalMap is at most two thirds full
#define MAX_CONTEXT_KEYS 32

OOP_INLINE __u64 at_most(__u64 value, const __u64 max)
{
#ifdef __bpf__
    return clamp_max(value, max);
#else
    return value < max ? value : max;
#endif
}

OOP_INLINE __u32 load_length(struct oop_reader *reader, __u64 array)
{
    return load_number(reader, array + reader->format->length_offset, sizeof(__u32));
}

OOP_INLINE __u64 load_element(struct oop_reader *reader, const struct span_layout *layout, __u64 array, __u64 index)
{
    return load_reference(reader, array, layout->array_data + index * layout->oops.reference_bytes);
}

OOP_INLINE __u64 load_static(struct oop_reader *reader, const struct static_field *field)
{
    return field->mirror ? load_reference(reader, load_root(reader, field->mirror), field->offset) : 0;
}

// Returns the java.lang.Thread that a JavaThread is running, which may be a virtual one.
SPAN_STEP __u64 running_thread(const struct span_layout *layout, __u64 thread, struct sampled_span *span)
{
    if (!layout || !span)
        return 0;
    struct oop_reader reader = SPAN_READER(layout);
    __u64 root = thread + layout->thread_object;
    __u64 object = layout->thread_object_is_handle ? load_handle(&reader, root) : load_root(&reader, root);
    // The GC's threads have a smaller structure, where these offsets mean nothing. A JavaThread's object points back.
    if (!object || load_word(&reader, object + layout->thread_address) != thread)
        return 0;
    if (!layout->mounted_thread)
        return object;
    __u64 mounted = load_handle(&reader, thread + layout->mounted_thread);
    span->is_virtual = mounted != object;
    if (!layout->continuation)
        return reader.failed ? READ_FAILED : mounted;
    if (!load_word(&reader, thread + layout->continuation)) {
        // While a carrier mounts or unmounts a virtual thread, its samples are its own.
        mounted = span->is_virtual ? 0 : mounted;
    } else if (!span->is_virtual && layout->task_klass) {
        // Up to JDK 23, a virtual thread poses as its carrier while it calls the scheduler, as in every unpark.
        __u64 task = load_reference(&reader, load_reference(&reader, object, layout->carrier_continuation),
                                    layout->continuation_task);
        span->is_virtual = load_klass(&reader, task) == layout->task_klass;
        mounted = span->is_virtual ? load_reference(&reader, task, layout->task_thread) : mounted;
    }
    return reader.failed ? READ_FAILED : mounted;
}

// ThreadLocal.get. Objects move, so the ThreadLocal is known by its hash, which no other one has.
SPAN_STEP __u64 thread_local_value(const struct span_layout *layout, __u64 thread, __u32 hash)
{
    if (!layout)
        return 0;
    struct oop_reader reader = SPAN_READER(layout);
    __u64 table = load_reference(&reader, load_reference(&reader, thread, layout->thread_locals), layout->map_table);
    __u32 mask = table ? load_length(&reader, table) - 1 : 0;
    for (__u32 i = 0; i < MAX_PROBES && !reader.failed; i++) {
        __u64 entry = load_element(&reader, layout, table, (hash + i) & mask);
        __u64 key = load_reference(&reader, entry, layout->entry_key);
        if (!entry || (key && load_number(&reader, key + layout->key_hash, sizeof(hash)) == hash)) {
            __u64 value = load_reference(&reader, entry, layout->entry_value);
            return reader.failed ? READ_FAILED : value;
        }
    }
    return READ_FAILED;
}

// Sets `span` and `root` to the context's values for the two keys. Returns false on any doubt.
SPAN_STEP int find_spans(const struct span_layout *layout, const struct context_storage *storage, __u64 context,
                         struct sampled_span *span)
{
    if (!layout || !storage || !span)
        return false;
    struct oop_reader reader = SPAN_READER(layout);
    __u64 klass = load_klass(&reader, context);
    if (klass != storage->context_klass) {
        span->unknown_klass = klass;
        return false;
    }
    __u64 entries = load_reference(&reader, context, storage->entries);
    __u32 length = load_length(&reader, entries);
    __u64 span_key = load_static(&reader, &storage->span_key), root_key = load_static(&reader, &storage->root_key);
    for (__u32 i = 0; i < 2 * MAX_CONTEXT_KEYS && i + 1 < length && !reader.failed; i += 2) {
        __u64 key = load_element(&reader, layout, entries, i);
        if (key != span_key && key != root_key)
            continue;
        *(key == span_key ? &span->span : &span->root) = load_element(&reader, layout, entries, i + 1);
        if (span->span && (span->root || !root_key))
            break;
    }
    return !reader.failed && (span->span || length <= 2 * MAX_CONTEXT_KEYS);
}

// Returns the index of the object's class among the layout's classes of spans, or -1.
SPAN_STEP int span_class_of(const struct span_layout *layout, __u64 object, struct sampled_span *span)
{
    if (!layout || !span)
        return -1;
    struct oop_reader reader = SPAN_READER(layout);
    __u64 klass = load_klass(&reader, object);
    for (int i = 0; i < MAX_SPAN_CLASSES && klass; i++) {
        if (layout->span_classes[i].klass == klass)
            return i;
    }
    span->unknown_klass = klass;
    return -1;
}

OOP_INLINE const struct ids_class *ids_class_of(struct oop_reader *reader, const struct span_layout *layout,
                                                __u64 object, struct sampled_span *span)
{
    __u64 klass = load_klass(reader, object);
    for (int i = 0; i < MAX_STORAGES && klass; i++) {
        if (layout->ids_classes[i].klass == klass)
            return &layout->ids_classes[i];
    }
    span->unknown_klass = klass;
    return NULL;
}

OOP_INLINE void copy_id(struct oop_reader *reader, const struct span_layout *layout, __u64 string,
                        struct sampled_id *id)
{
    __u64 value = load_reference(reader, string, layout->string_value);
    __u64 size = (__u64)load_length(reader, value) << !layout->string_coder; // JDK 8 has an array of chars
    id->size = size;
    if (!OOP_READ(reader->source, id->digits, at_most(size, sizeof(id->digits)), value + layout->string_data))
        oop_failure(reader);
}

// Copies the ids in the SpanContext at `offset` in the current span, or with `is_root` in the root. A span has the very
// String of its parent's trace id, so a root with another one is of another trace, and is passed over.
SPAN_STEP int copy_ids(const struct span_layout *layout, __u32 offset, int is_root, struct sampled_span *span)
{
    if (!layout || !span)
        return false;
    struct oop_reader reader = SPAN_READER(layout);
    __u64 ids = load_reference(&reader, is_root ? span->root : span->span, offset);
    const struct ids_class *class = ids_class_of(&reader, layout, ids, span);
    if (!class)
        return false;
    __u64 trace = load_reference(&reader, ids, class->trace_id);
    if (is_root && trace != span->trace)
        return false;
    span->trace = trace;
    if (!is_root)
        copy_id(&reader, layout, trace, &span->trace_id);
    copy_id(&reader, layout, load_reference(&reader, ids, class->span_id), is_root ? &span->root_id : &span->span_id);
    return !reader.failed;
}

// Leaves the name empty if it cannot be read. Returns false if a GC may be why, and it is worth reading again.
SPAN_STEP int copy_name(const struct span_layout *layout, __u64 object, __u32 offset, struct sampled_name *name)
{
    if (!layout || !name || !offset)
        return true;
    struct oop_reader reader = SPAN_READER(layout);
    __u64 string = load_reference(&reader, object, offset);
    if (load_klass(&reader, string) != layout->string_klass)
        return READS_AT_ONCE || !reader.failed;
    __u64 value = load_reference(&reader, string, layout->string_value);
    __u64 size = at_most((__u64)load_length(&reader, value) << !layout->string_coder, SPAN_NAME_BYTES);
    name->is_utf16 = !layout->string_coder || load_number(&reader, string + layout->string_coder, 1);
    if (OOP_READ(reader.source, name->bytes, at_most(size, SPAN_NAME_BYTES), value + layout->string_data) &&
        !reader.failed)
        name->size = size;
    return READS_AT_ONCE || !reader.failed;
}

// Whether the current span's parent, at `offset`, is in another process or does not exist.
SPAN_STEP int has_no_local_parent(const struct span_layout *layout, __u32 offset, struct sampled_span *span)
{
    if (!layout || !span || !offset)
        return false;
    struct oop_reader reader = SPAN_READER(layout);
    __u64 ids = load_reference(&reader, span->span, offset);
    const struct ids_class *class = ids_class_of(&reader, layout, ids, span);
    return class &&
           (!load_number(&reader, ids + class->is_valid, 1) || load_number(&reader, ids + class->is_remote, 1)) &&
           !reader.failed;
}

// A thread that a request starts can keep the request's context for ever, as the JDK's pollers do under the agent.
SPAN_STEP int has_ended(const struct span_layout *layout, __u64 object, __u32 offset)
{
    if (!layout || !offset)
        return false;
    struct oop_reader reader = SPAN_READER(layout);
    return load_word(&reader, object + offset) != 0;
}

OOP_INLINE const struct span_class *span_class_at(const struct span_layout *layout, int index)
{
    return &layout->span_classes[at_most((__u32)index, MAX_SPAN_CLASSES - 1)];
}

OOP_INLINE enum span_state copy_spans(const struct span_layout *layout, struct sampled_span *span)
{
    int index = span_class_of(layout, span->span, span);
    if (index >= 0 && has_ended(layout, span->span, span_class_at(layout, index)->end_time))
        return SPAN_NONE;
    if (index < 0 || !copy_ids(layout, span_class_at(layout, index)->ids, false, span))
        return SPAN_DOUBTED;
    const struct span_class *class = span_class_at(layout, index);
    if (!copy_name(layout, span->span, class->name, &span->name))
        return SPAN_DOUBTED;
    span->is_root = span->root == span->span;
    if (span->is_root)
        return SPAN_FOUND;

    index = span->root ? span_class_of(layout, span->root, span) : -1;
    if (index >= 0 && copy_ids(layout, span_class_at(layout, index)->ids, true, span)) {
        copy_name(layout, span->root, span_class_at(layout, index)->name, &span->root_name);
    } else {
        span->root_id.size = 0;
        span->is_root = has_no_local_parent(layout, class->parent_ids, span);
    }
    return SPAN_FOUND;
}

// Fills in the part of `span` that is on the heap, for a java.lang.Thread, and returns the state.
OOP_INLINE enum span_state walk_to_span(const struct span_layout *layout, __u64 thread, struct sampled_span *span)
{
    span->unknown_klass = span->root_id.size = span->name.size = span->root_name.size = 0;
    for (int i = 0; i < MAX_STORAGES && thread > READ_FAILED && layout->storages[i].context_klass; i++) {
        __u64 context = thread_local_value(layout, thread, layout->storages[i].hash);
        span->span = span->root = 0;
        if (context == READ_FAILED || (context && !find_spans(layout, &layout->storages[i], context, span)))
            return SPAN_DOUBTED;
        if (span->span)
            return copy_spans(layout, span);
    }
    return thread == READ_FAILED ? SPAN_DOUBTED : SPAN_NONE;
}

// Copies the record that otel_thread_ctx_v1 points to in the thread with this TLS pointer, if there is a valid one.
SPAN_STEP int copy_thread_context(const struct span_layout *layout, __u64 tls, struct sampled_span *span)
{
    if (!layout || !span || !layout->thread_context.is_known)
        return 0;
    struct oop_reader reader = SPAN_READER(layout);
    const struct tls_variable *variable = &layout->thread_context;
    __u64 block = tls;
    if (variable->module) {
        // A thread gets its block of a library that was loaded late only when it first uses it.
        __u64 vector = load_word(&reader, tls + variable->vector_offset);
        if (variable->module > load_word(&reader, vector + variable->length_offset))
            return 0;
        block = load_word(&reader, vector + (__u64)variable->module * variable->entry_bytes);
    }
    __u64 address = block && block != (__u64)-1 ? load_word(&reader, block + variable->offset) : 0;
    struct thread_context *record = &span->thread_context;
    if (!address || !OOP_READ(reader.source, record, THREAD_CONTEXT_HEADER_BYTES, address) || record->valid != 1)
        return 0;
    if (!OOP_READ(reader.source, record->attributes, at_most(record->attributes_size, sizeof(record->attributes)),
                  address + THREAD_CONTEXT_HEADER_BYTES))
        record->attributes_size = 0;
    span->has_thread_context = true;
    return 0;
}
