#include "hotspot/java_offsets.h"

#include <sys/param.h>

struct search {
    struct java_heap *heap;
    bool is_early; // a class is not loaded yet
    const char *missing;
};

static const struct java_class *class_named(struct search *search, const char *name)
{
    const struct java_class *class = java_heap__boot_class(search->heap, name);
    search->is_early |= !class;
    return class;
}

static uint16_t optional(struct search *search, const struct java_class *class, const char *name, char type)
{
    const struct java_field *field = java_heap__field(search->heap, class, name);
    return field && !field->is_static && field->type == type ? field->offset : 0;
}

// `name` is Class.field.
static uint16_t required(struct search *search, const struct java_class *class, const char *name, char type)
{
    uint16_t offset = optional(search, class, strchr(name, '.') + 1, type);
    search->missing = offset ? search->missing : name;
    return offset;
}

static void find_virtual(struct java_offsets *java, struct search *search, const struct java_class *thread)
{
    const struct heap_layout *layout = java_heap__layout(search->heap);
    const struct java_class *continuation = class_named(search, "jdk/internal/vm/Continuation");
    const struct java_class *chunk = class_named(search, "jdk/internal/vm/StackChunk");
    java->mounted_thread = layout->thread_mounted;
    java->pending_monitor = layout->thread_pending_monitor > 0 ? layout->thread_pending_monitor : 0;
    java->thread_continuation = required(search, thread, "Thread.cont", 'L');
    java->continuation_parent = required(search, continuation, "Continuation.parent", 'L');
    java->continuation_tail = required(search, continuation, "Continuation.tail", 'L');
    java->chunk_parent = required(search, chunk, "StackChunk.parent", 'L');
    java->chunk_sp = required(search, chunk, "StackChunk.sp", 'I');
    java->chunk_arguments = optional(search, chunk, "argsize", 'I');
    java->chunk_bottom = required(search, chunk, java->chunk_arguments ? "StackChunk.size" : "StackChunk.bottom", 'I');
    java->chunk_stack = chunk ? chunk->instance_bytes : 0; // the frames follow the fields
}

bool java_offsets__find(struct java_offsets *offsets, struct java_heap *heap, const char **missing)
{
    struct search search = { .heap = heap };
    java_heap__begin(heap);
    const struct java_class *thread = class_named(&search, "java/lang/Thread");
    const struct java_class *string = class_named(&search, "java/lang/String");
    struct java_offsets java = { 0 };
    java.thread_id = required(&search, thread, "Thread.tid", 'J');
    java.thread_name = required(&search, thread, "Thread.name", 'L');
    java.thread_address = required(&search, thread, "Thread.eetop", 'J');
    java.string_value = required(&search, string, "String.value", 'L');
    java.string_coder = optional(&search, string, "coder", 'B');
    // Up to JDK 22, an array's elements start at a multiple of 8.
    const struct heap_layout *layout = java_heap__layout(heap);
    java.string_data =
        roundup(layout->format.length_offset + sizeof(int32_t), layout->release < JDK_PACKED_ARRAYS ? WORD : 1);
    if (layout->thread_mounted > 0)
        find_virtual(&java, &search, thread);
    if (!java_heap__end(heap) || search.is_early)
        return false;
    *missing = search.missing;
    if (!search.missing)
        *offsets = java;
    return !search.missing;
}
