// Fuzzes the decoder of the agent's records. To keep inputs short, a record here starts with one byte for its size and
// one for its type. A record of an unknown type must be skipped without an event, and then ends a chunk. A record that
// is accepted must be accepted again with more bytes at its end.
#include <stdlib.h>

#include "tests/unit/agent_kit.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void end_chunk(struct agent_kit *kit, uint64_t now_ns)
{
    live_objects__tick(decoder__live_objects(kit->decoder), now_ns);
    live_objects__emit(decoder__live_objects(kit->decoder), now_ns, 0, false);
    java_threads__trim(decoder__threads(kit->decoder), now_ns);
    dictionary__sweep(kit->dict);
    kit->events.count = 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct agent_kit kit;
    agent_kit__open(&kit, 1024, 64);
    kit.decoding.has_spans = size % 2;
    for (size_t at = 0; at + 2 <= size && at + 2 + bytes[at] <= size; at += 2 + bytes[at]) {
        struct wire_record head = { .type = bytes[at + 1] % 16 };
        struct buffer record = { 0 };
        buffer__append(&record, &head, sizeof(head));
        buffer__append(&record, bytes + at + 2, bytes[at]);
        struct buffer longer = { 0 };
        buffer__append(&longer, record.bytes, record.size);
        buffer__append(&longer, bytes, at % 24 + 1);

        size_t events = kit.events.count;
        bool accepted = agent_kit__send(&kit, &record), unknown = head.type > WIRE_STACK_COPY;
        if (unknown && (!accepted || kit.events.count != events))
            abort();
        if (accepted && !agent_kit__send(&kit, &longer))
            abort();
        buffer__free(&longer);
        if (unknown)
            end_chunk(&kit, 2 * KIT_NOW_NS);
    }
    end_chunk(&kit, 3 * KIT_NOW_NS);
    if (agent_kit__close(&kit) != 0)
        abort(); // something is still held
    return 0;
}
