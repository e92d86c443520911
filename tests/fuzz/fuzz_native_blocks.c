// Feeds the table of native blocks with samples, frees and unmaps in any order, as a hostile JVM could. Whatever comes,
// no block is freed twice or before it was allocated, and no mapping is ever said to have grown.
#include <string.h>

#include "agent_client/native_blocks.h"
#include "base/map.h"
#include "base/mem.h"

#define SESSION 7
#define PAGE 4096ULL

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void check_event(void *weights, const struct event *event)
{
    if (!event_kind_has(event->kind, KIND_NATIVE))
        return;
    uint64_t known = map__number(weights, event->native.id);
    if (!event->stack || !event->weight || (event->kind == EVENT_MALLOC ? known : event->weight > known))
        abort();
    if (event->kind == EVENT_FREE)
        map__remove(weights, event->native.id);
    else
        map__put_number(weights, event->native.id, event->weight);
}

// Mostly a few pages, so that ranges overlap.
static uint64_t amount(uint8_t byte)
{
    return byte < 192 ? byte % 32 * PAGE + byte / 160 : UINT64_MAX >> (byte - 192);
}

static void send_sample(struct native_blocks *blocks, struct malloc_channel *channel, const uint8_t *step,
                        uint64_t time_ns)
{
    struct {
        struct snapshot snapshot;
        struct malloc_sample sample;
    } made = { .snapshot = { .record.time_ns = time_ns, .weight = 1, .stack_size = sizeof(made.sample) } };
    made.sample = (struct malloc_sample){ .session = SESSION,
                                          .call = step[0] / 8 % (CALL_COUNT + 1),
                                          .address = amount(step[1]),
                                          .size = amount(step[2]),
                                          .weight = amount(step[2]) << step[3] % 4,
                                          .serial = channel->header.unmap_count - step[3] / 64,
                                          .old_address = amount(step[3]),
                                          .slot = step[1] == 255 ? MALLOC_NO_SLOT : step[1] % 8 };
    channel->slots[step[1] % 8].serial = made.sample.serial;
    channel->slots[step[1] % 8].lifetime_ns = 0;
    native_blocks__take(blocks, &made.snapshot);
    if (step[3] % 16)
        native_blocks__set_stack(blocks, &made.snapshot, NULL, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct map weights = { 0 };
    struct dictionary *dict = dictionary__new(0);
    struct process_info info = { .pid = 1, .name = dictionary__text(dict, "Main") };
    struct process_sink *sink = process_sink__new(dict, &info, false, (struct event_sink){ check_event, &weights });
    struct malloc_channel *channel = mem_new(struct malloc_channel);
    struct native_blocks *blocks = native_blocks__new(sink, channel, SESSION);

    for (size_t at = 0; at + 4 <= size; at += 4) {
        const uint8_t *step = bytes + at;
        uint64_t time_ns = 1000 * (at + 1), position = channel->header.unmap_count;
        struct malloc_unmap *entry = &channel->unmaps[position % MALLOC_UNMAPS];
        switch (step[0] % 8) {
        case 0:
            entry->start = amount(step[1]);
            entry->length = amount(step[2]);
            entry->position = position + (step[3] > 0);
            channel->header.unmap_count += step[3] == 255 ? amount(step[2]) : 1;
            break;
        case 1:
            channel->slots[step[1] % 8].lifetime_ns = amount(step[2]);
            break;
        case 2:
            native_blocks__set_heap(blocks, 30 * PAGE, 31 * PAGE);
            native_blocks__poll(blocks, time_ns, step[1] % 2);
            break;
        case 3:
            native_blocks__emit(blocks, time_ns, false);
            break;
        default:
            send_sample(blocks, channel, step, time_ns);
        }
    }
    native_blocks__free(blocks);
    process_sink__free(sink);
    dictionary__free(dict);
    map__free(&weights);
    free(channel);
    return 0;
}
