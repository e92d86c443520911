#include "otel/span_reader.h"

#include <endian.h>
#include <sys/param.h>

#include "model/trace_ids.h"

// The heap is read through the transaction's page cache. A thread context is a few scattered words, and needs none.
struct walk_source {
    struct span_layout layout; // first, since the walk passes on only its address
    struct remote_mem *remote;
    const struct memory *memory;
};

static bool read_from(const struct walk_source *source, void *into, size_t size, uint64_t address)
{
    if (source->remote)
        return remote_mem__read(source->remote, address, into, size);
    return !size || (source->memory && memory__read(source->memory, address, into, size));
}

#define OOP_READ(source, to, size, from) read_from(source, to, size, from)
#include "bpf/span_walk.h"

void sampled_span__read_blocked(struct sampled_span *span, const struct span_layout *layout, struct jvm *jvm,
                                const struct memory *memory, uint64_t tls)
{
    *span = (struct sampled_span){ .state = SPAN_NONE };
    struct walk_source source = { *layout, .memory = memory };
    copy_thread_context(&source.layout, tls, span);
    uint64_t thread = 0;
    if (!layout->thread_slot || !tls || !jvm || !jvm->heap)
        return;
    if (!memory__read(memory, tls + layout->thread_slot, &thread, WORD))
        span->state = SPAN_DOUBTED;
    if (!thread)
        return;
    java_heap__begin(jvm->heap);
    source.remote = java_heap__remote(jvm->heap);
    if (!java_heap__has_doubt(jvm->heap))
        span->state = walk_to_span(&source.layout, running_thread(&source.layout, thread, span), span);
    if (!java_heap__end(jvm->heap)) {
        span->state = SPAN_DOUBTED;
        span->unknown_klass = 0;
    }
}

void sampled_span__read_of_object(struct sampled_span *span, const struct span_layout *layout, struct java_heap *heap,
                                  uint64_t thread)
{
    struct walk_source source = { *layout, .remote = java_heap__remote(heap) };
    *span = (struct sampled_span){ .is_virtual = true };
    span->state = walk_to_span(&source.layout, thread, span);
}

// Reads the `index`th of an id's `count` numbers.
static bool parse_id(const struct sampled_id *id, size_t count, size_t index, uint64_t *number)
{
    size_t stride = id->size / (count * SPAN_ID_DIGITS);
    return (stride == 1 || stride == 2) && id->size == stride * count * SPAN_ID_DIGITS &&
           parse_id_digits((const char *)id->digits + index * stride * SPAN_ID_DIGITS, stride, number);
}

static char *name_of(const struct sampled_name *name, char text[MAX_LABEL_VALUE_BYTES + 1])
{
    return java_string_to_utf8(name->bytes, MIN(name->size, SPAN_NAME_BYTES), name->is_utf16, text,
                               MAX_LABEL_VALUE_BYTES + 1);
}

static bool decode_java_span(const struct sampled_span *span, struct dictionary *dict, struct event_context *context)
{
    struct event_context found = { 0 };
    if (!parse_id(&span->trace_id, 2, 0, &found.trace_id_hi) || !parse_id(&span->trace_id, 2, 1, &found.trace_id_lo) ||
        !parse_id(&span->span_id, 1, 0, &found.span_id))
        return false;
    if (!event_context__has_trace(&found) || !found.span_id) // Span.getInvalid()
        return true;
    if (span->is_root)
        found.root_span_id = found.span_id;
    else if (!parse_id(&span->root_id, 1, 0, &found.root_span_id))
        found.root_span_id = 0;
    char name[MAX_LABEL_VALUE_BYTES + 1], root_name[MAX_LABEL_VALUE_BYTES + 1];
    found.labels = dictionary__span_labels(dict, name_of(&span->name, name),
                                           span->is_root ? name : name_of(&span->root_name, root_name));
    *context = found;
    return true;
}

// An attribute is the index of its key, the length of its value, and the value. The last one with a key counts.
static uint64_t root_id_in(const struct thread_context *record, int root_key)
{
    uint64_t id = 0;
    size_t size = record->attributes_size <= sizeof(record->attributes) ? record->attributes_size : 0;
    for (const uint8_t *at = record->attributes, *end = at + size; end - at >= 2 && end - at >= 2 + at[1];
         at += 2 + at[1]) {
        if (at[0] == root_key && !(at[1] == SPAN_ID_DIGITS && parse_id_digits((const char *)at + 2, 1, &id)))
            id = 0;
    }
    return id;
}

static uint64_t big_endian_at(const uint8_t *bytes)
{
    uint64_t number;
    memcpy(&number, bytes, sizeof(number));
    return be64toh(number);
}

bool sampled_span__decode(const struct sampled_span *span, int root_key, struct dictionary *dict,
                          struct event_context *context)
{
    *context = (struct event_context){ 0 };
    bool is_sound = span->state != SPAN_FOUND || decode_java_span(span, dict, context);
    // A virtual thread changes its carrier without telling a library, so the carrier's record may be another thread's.
    if (!span->has_thread_context || span->is_virtual)
        return is_sound;
    const struct thread_context *record = &span->thread_context;
    struct event_context published = { big_endian_at(record->trace_id), big_endian_at(record->trace_id + 8),
                                       big_endian_at(record->span_id), .root_span_id = root_id_in(record, root_key) };
    // Where the two agree, the heap also has the names.
    if (event_context__has_trace(&published) && published.span_id && published.span_id != context->span_id)
        *context = published;
    return is_sound;
}
