#include "agent_kit.h"

#include <string.h>

static void keep_event(void *context, const struct event *event)
{
    struct agent_kit *kit = context;
    array__push(&kit->events, *event);
}

static void forget_tid(__attribute__((unused)) void *context, __attribute__((unused)) pid_t tid)
{
}

static pid_t outer_tid(__attribute__((unused)) void *context, pid_t inner_tid)
{
    return inner_tid == 13 ? 0 : inner_tid + KIT_TID_SHIFT;
}

// Every word holds its own address, shifted.
static void read_memory(__attribute__((unused)) void *context, struct memory_range *ranges, size_t count)
{
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        uint64_t word = range->address & 8 ? 0x1000 : range->address << 4;
        range->ok = range->size == sizeof(word);
        if (range->ok)
            memcpy(range->into, &word, sizeof(word));
    }
}

static void on_java_stack(void *context, const struct java_stack *stack)
{
    struct agent_kit *kit = context;
    if (stack->depth > 0)
        keep_event(kit, &(struct event){ .stack = dictionary__stack(kit->dict, stack->frames, stack->depth) });
}

static void on_searched(__attribute__((unused)) void *context,
                        __attribute__((unused)) const struct wire_searched *search)
{
}

void agent_kit__open(struct agent_kit *kit, uint64_t interval, uint32_t live_objects)
{
    *kit = (struct agent_kit){ .dict = dictionary__new(0) };
    struct process_info info = { .pid = 7, .name = dictionary__text(kit->dict, "Main") };
    kit->decoding = (struct decoder_context){
        .emitter = process_sink__new(kit->dict, &info, false, (struct event_sink){ keep_event, kit }),
        .request = { .allocations = true, .live = true, .allocation_interval = interval, .live_objects = live_objects },
        .memory = { read_memory, NULL },
        .stack_base_offset = 16,
        .stack_size_offset = 24,
        .outer_tid = outer_tid,
        .forget_tid = forget_tid,
    };
    kit->decoder = decoder__new(&kit->decoding, (struct decoder_hooks){ on_java_stack, on_searched, kit });
}

size_t agent_kit__close(struct agent_kit *kit)
{
    decoder__free(kit->decoder);
    process_sink__free(kit->decoding.emitter);
    dictionary__sweep(kit->dict);
    dictionary__sweep(kit->dict);
    size_t left = dictionary__size(kit->dict);
    dictionary__free(kit->dict);
    array__free(&kit->events);
    return left;
}

void record__text(struct buffer *record, const char *text)
{
    uint16_t length = strlen(text);
    buffer__append(record, &length, sizeof(length));
    buffer__append(record, text, length);
}

void record__class(struct buffer *record, bool bootstrap, const char *signature)
{
    buffer__append(record, &bootstrap, 1);
    record__text(record, signature);
}

bool agent_kit__send(struct agent_kit *kit, struct buffer *record)
{
    void *exact = mem_copy(record->bytes, record->size); // so that the sanitizer sees a read past its end
    bool taken = decoder__take(kit->decoder, exact, record->size, KIT_NOW_NS);
    free(exact);
    buffer__free(record);
    return taken;
}
