#include "attach/connection.h"

#include <errno.h>
#include <string.h>

static uint32_t clamp_max(uint64_t value, uint32_t max)
{
    return value < 1 ? 1 : value < max ? value : max;
}

struct wire_request connection__request(const struct agent_request *request)
{
    bool wants_spans = !request->no_spans && (request->allocations || agent_request__locks(request));
    return (struct wire_request){
        .features = (request->allocations ? WIRE_ALLOCATIONS : 0) | (request->live ? WIRE_LIVE : 0) |
                    (request->live && request->live_gc ? WIRE_LIVE_GC : 0) |
                    (agent_request__locks(request) ? WIRE_MONITORS | WIRE_PARKS : 0) |
                    (request->java_stacks ? WIRE_JAVA_STACKS : 0) | (wants_spans ? WIRE_SPANS : 0),
        .allocation_interval = clamp_max(request->allocation_interval, INT32_MAX),
        .live_objects = clamp_max(request->live_objects, WIRE_MAX_OBJECTS),
        .max_frames = clamp_max(request->max_frames, WIRE_MAX_FRAMES),
        .lock_ns = request->lock_ns,
        .roots_ns = request->live ? request->live_roots_ns : 0,
        .id_bytes = request->method_id_bytes,
    };
}

void connection__open(struct connection *connection, const struct channel *channel)
{
    *connection = (struct connection){ .state = CONNECTION_OPEN, .channel = channel, .asked = channel->header->asked };
}

void connection__close(struct connection *connection)
{
    if (connection->state == CONNECTION_CLOSED)
        return;
    struct wire_header *header = connection->channel->header;
    if (header->session == connection->session && header->ending != WIRE_RUNNING)
        channel__free_ring(connection->channel);
    header->wanted = 0;
    channel__wake_agent(connection->channel);
    *connection = (struct connection){ .state = CONNECTION_CLOSED };
}

void connection__begin(struct connection *connection, const struct agent_request *request)
{
    struct wire_header *header = connection->channel->header;
    struct wire_request wanted = connection__request(request);
    wanted.features &= header->features;
    bool unclaimed = wire_is_unclaimed(header);
    header->heartbeat++;
    connection->state = CONNECTION_REQUESTED;
    if (unclaimed && memcmp(&header->request, &wanted, sizeof(wanted)) == 0) {
        connection->session = WIRE_START_UP_SESSION;
        return;
    }
    // The heartbeat only grows, so no earlier session has had this number.
    connection->session = header->heartbeat % (UINT32_MAX - 2) + 2;
    header->request = wanted;
    header->live_limit = 0;
    header->wanted = connection->session;
    channel__wake_agent(connection->channel);
}

bool connection__poll_begun(struct connection *connection)
{
    if (connection->state != CONNECTION_REQUESTED || connection->channel->header->session != connection->session)
        return false;
    connection->state = CONNECTION_BEGUN;
    connection->tail = connection->channel->header->start & ~7ULL;
    return true;
}

bool connection__began_with_jvm(const struct connection *connection)
{
    return connection->session == WIRE_START_UP_SESSION;
}

void connection__stop(struct connection *connection)
{
    connection->channel->header->stop = connection->session;
    channel__wake_agent(connection->channel);
}

void connection__request_stack(struct connection *connection, struct wire_stack_request stack_request)
{
    struct wire_header *header = connection->channel->header;
    header->stack_requests[connection->asked % WIRE_STACK_REQUESTS] = stack_request;
    header->asked = ++connection->asked;
    channel__wake_agent(connection->channel);
}

int connection__read(struct connection *connection, void *into)
{
    struct wire_header *header = connection->channel->header;
    uint64_t waiting = header->head - connection->tail;
    if (waiting == 0)
        return 0;
    size_t offset = connection->tail % WIRE_RING_BYTES;
    const char *start = (const char *)header + WIRE_HEADER_BYTES + offset;
    uint32_t size = *(const volatile uint32_t *)start;
    if (waiting > WIRE_RING_BYTES || size > waiting || size < sizeof(struct wire_record) || size % 8 != 0 ||
        size > WIRE_MAX_RECORD_BYTES || size > WIRE_RING_BYTES - offset)
        return -EBADMSG;
    memcpy(into, start, size);
    memcpy(into, &size, sizeof(size)); // the target may have changed it since it was checked
    connection->tail += size;
    atomic_store_explicit(&header->tail, connection->tail, memory_order_release);
    return (int)size;
}
