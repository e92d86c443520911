#include "export/upload_size.h"

#include "base/mem.h"

#define MAX_SAMPLES 15000
#define MAX_BYTES (7 * MIB / 4)

// The most that each takes in pprof, with ids of up to three bytes.
#define SAMPLE_BYTES 28
#define SPAN_BYTES 80  // two labels and their strings
#define LABEL_BYTES 10 // and its strings
#define LOCATION_ID_BYTES 3
#define LOCATION_BYTES 20
#define FUNCTION_BYTES 16 // and its name

// Each kind becomes a profile of its own, with its own tables.
static bool is_new(struct upload_size *size, enum event_kind kind, const void *thing)
{
    uint64_t kinds = map__number(&size->counted, (uintptr_t)thing);
    map__put_number(&size->counted, (uintptr_t)thing, kinds | kind_bit(kind));
    return !(kinds & kind_bit(kind));
}

bool upload_size__add(struct upload_size *size, const struct event *event)
{
    const struct stack *stack = event->stack;
    size->bytes += SAMPLE_BYTES + SPAN_BYTES * event_context__is_set(&event->context);
    const struct label_set *labels = event->context.labels;
    if (labels)
        size->bytes += labels->count * LABEL_BYTES + (is_new(size, event->kind, labels) ? 2 * labels->text->length : 0);
    for (size_t i = 0; i < stack->depth; i++) {
        const struct method *method = stack->frames[i]->method;
        size->bytes += LOCATION_ID_BYTES + LOCATION_BYTES * is_new(size, event->kind, stack->frames[i]);
        if (is_new(size, event->kind, method))
            size->bytes += FUNCTION_BYTES + method->type->name->length + method->name->length;
    }
    size->samples++;
    return size->samples == 1 || (size->samples <= MAX_SAMPLES && size->bytes <= MAX_BYTES);
}

void upload_size__free(struct upload_size *size)
{
    map__free(&size->counted);
}
