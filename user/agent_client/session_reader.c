#include "agent_client/session_reader.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "agent_client/diagnostics.h"
#include "base/clock.h"

#define FAST_POLL_NS (200 * MILLISECOND) // after a GC pause has begun

// One agent may take only so much of weft's main thread at each poll, and grow the dictionary only so fast. Records
// beyond that stay in the ring. When the ring is full, the agent drops new records and counts them.
#define DRAIN_TIME (10 * MILLISECOND)
#define LAST_DRAIN_TIME SECOND
#define GROWTH_BURST_BYTES (128.0 * MIB)
#define GROWTH_BYTES_PER_SECOND (4.0 * MIB)
#define BYTES_PER_ENTRY 64

#define BATCH_BYTES (128 * KIB)
#define BATCH_RECORDS 128                     // since time and growth are checked only between batches
#define FILLING_BYTES_PER_SECOND (24.0 * MIB) // in a usual step, nearly as much as copies of stacks may take

void session_reader__init(struct session_reader *reader, struct decoder_context *context,
                          const struct target_view *target)
{
    *reader = (struct session_reader){
        .context = context, .target = target, .growth_bytes = GROWTH_BURST_BYTES, .polled_ns = clock_now_ns()
    };
}

void session_reader__destroy(struct session_reader *reader)
{
    session_reader__end(reader);
    session_reader__forget(reader);
    free(reader->batch);
}

static void on_java_stack(void *argument, const struct java_stack *stack)
{
    struct session_reader *reader = argument;
    if (reader->stack_requests)
        stack_requests__answer(reader->stack_requests, stack);
}

static void on_searched(void *argument, const struct wire_searched *search)
{
    struct session_reader *reader = argument;
    if (reader->awaits_root_search)
        diagnose_searched(reader->context->emitter, search);
    reader->awaits_root_search = false;
}

void session_reader__begin(struct session_reader *reader, const struct wire_header *header)
{
    struct decoder_context *context = reader->context;
    uint32_t granted = header->granted;
    reader->awaits_root_search = context->request.live_roots_ns && granted & WIRE_LIVE;
    context->names_virtual_threads = granted & WIRE_VIRTUAL_THREADS;
    context->has_spans = granted & WIRE_SPANS;
    context->stack_base_offset = header->stack_base_offset;
    context->stack_size_offset = header->stack_size_offset;
    memset(reader->losses, 0, sizeof(reader->losses));
    if (reader->decoder)
        process_sink__count_loss(context->emitter, LOSS_LIVE_RESET,
                                 live_objects__summary(decoder__live_objects(reader->decoder)).tracked);
    session_reader__forget(reader);
    reader->decoder = decoder__new(context, (struct decoder_hooks){ on_java_stack, on_searched, reader });
    if (!reader->batch)
        reader->batch = mem_resize(NULL, BATCH_BYTES + WIRE_MAX_RECORD_BYTES, 1);
    if (granted & WIRE_JAVA_STACKS && !reader->stack_requests)
        reader->stack_requests = stack_requests__new(context->emitter, reader->target);
}

void session_reader__end(struct session_reader *reader)
{
    stack_requests__free(reader->stack_requests);
    reader->stack_requests = NULL;
}

void session_reader__forget(struct session_reader *reader)
{
    decoder__free(reader->decoder);
    reader->decoder = NULL;
}

// Returns false if a record is malformed.
static bool decode_batch(struct session_reader *reader, size_t size)
{
    const struct dictionary *dict = process_sink__dictionary(reader->context->emitter);
    uint64_t now_ns = clock_now_ns();
    size_t before = dictionary__size(dict), walked = decoder__look_ahead(reader->decoder, reader->batch, size, now_ns);
    reader->growth_bytes -= (double)(walked + (dictionary__size(dict) - before) * BYTES_PER_ENTRY);
    for (const uint8_t *at = reader->batch; at < reader->batch + size;) {
        size_t entries = dictionary__size(dict), length = ((const struct wire_record *)at)->size;
        if (!decoder__take(reader->decoder, at, length, now_ns))
            return false;
        if (dictionary__size(dict) > entries)
            reader->growth_bytes -= 2.0 * (double)length + (double)(dictionary__size(dict) - entries) * BYTES_PER_ENTRY;
        at += length;
    }
    return true;
}

int session_reader__drain(struct session_reader *reader, struct connection *connection, bool is_over)
{
    uint64_t start_ns = clock_now_ns(), time_ns = is_over ? LAST_DRAIN_TIME : DRAIN_TIME, tail = connection->tail;
    double seconds = (double)(start_ns - reader->polled_ns) / SECOND;
    reader->growth_bytes = fmin(reader->growth_bytes + seconds * GROWTH_BYTES_PER_SECOND, GROWTH_BURST_BYTES);
    reader->polled_ns = start_ns;

    int length = 1;
    while (length > 0 && clock_now_ns() - start_ns < time_ns && reader->growth_bytes > 0) {
        size_t size = 0;
        for (int count = 0; count < BATCH_RECORDS && size < BATCH_BYTES && length > 0; count++) {
            length = connection__read(connection, reader->batch + size);
            size += length > 0 ? length : 0;
        }
        if (!decode_batch(reader, size))
            return -EBADMSG;
    }
    struct wire_header *header = connection->channel->header;
    header->decoded = connection->tail;
    header->copying = stack_copies__wanted(decoder__stack_copies(reader->decoder), start_ns);
    reader->is_filling = (double)(connection->tail - tail) > seconds * FILLING_BYTES_PER_SECOND;
    return length > 0 ? 1 : length;
}

void session_reader__read_counters(struct session_reader *reader, struct wire_header *header, uint64_t now_ns,
                                   bool last)
{
    reader->heap_used = header->heap_used & INT64_MAX;
    reader->heap_committed = header->heap_committed & INT64_MAX;
    uint64_t pause_started_ns = header->pause_started_ns;
    if (pause_started_ns != reader->pause_started_ns)
        reader->fast_poll_until_ns = now_ns + FAST_POLL_NS;
    reader->pause_started_ns = pause_started_ns;

    header->live_limit = live_objects__tick(decoder__live_objects(reader->decoder), now_ns);
    if (reader->stack_requests)
        stack_requests__expire(reader->stack_requests, now_ns);
    if (now_ns - reader->counted_ns < SECOND && !last)
        return;
    reader->counted_ns = now_ns;
    java_threads__trim(decoder__threads(reader->decoder), now_ns);
    if (agent_request__locks(&reader->context->request) && header->has_carriers)
        diagnose_virtual_threads(reader->context->emitter);
    if (reader->context->has_spans && header->has_unknown_library)
        diagnose_unknown_library(reader->context->emitter);
    for (size_t loss = 0; loss < WIRE_LOSS_COUNT; loss++) {
        uint64_t total = header->losses[loss];
        diagnose_loss(reader->context->emitter, loss, (total - reader->losses[loss]) & UINT32_MAX);
        reader->losses[loss] = total;
    }
}
