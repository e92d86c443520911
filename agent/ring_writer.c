#include "agent/ring_writer.h"

#include <pthread.h>
#include <string.h>

#define KEPT_FROM_SAMPLES (WIRE_RING_BYTES / 8)

struct wire_header *channel;

static int channel_fd = -1;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t head; // weft can write to the shared copy, so that one is never read

bool ring_writer__open(const struct wire_request *request)
{
    channel = memfd_share(WIRE_NAME, WIRE_CHANNEL_BYTES, &channel_fd);
    if (!channel)
        return false;
    if (request) {
        channel->request = *request;
        channel->wanted = WIRE_START_UP_SESSION;
    }
    read_own_build_id(channel->build_id);
    channel->features = WIRE_FEATURES;
    channel->magic = WIRE_MAGIC;
    return true;
}

bool ring_writer__held(void)
{
    return memfd_is_held(channel_fd);
}

void ring_writer__lock(void)
{
    pthread_mutex_lock(&lock);
}

void ring_writer__unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void ring_writer__reset(void)
{
    channel->start = channel->head = channel->tail = channel->decoded = head;
    channel->unsampled_bytes = channel->has_carriers = channel->copying = 0;
    for (size_t loss = 0; loss < WIRE_LOSS_COUNT; loss++)
        channel->losses[loss] = 0;
}

void ring_writer__count_loss(enum wire_loss loss)
{
    channel->losses[loss]++;
}

uint64_t ring_writer__used(void)
{
    return channel->head - channel->tail;
}

static struct wire_record *record_at(uint64_t position)
{
    return (struct wire_record *)((char *)channel + WIRE_HEADER_BYTES + position % WIRE_RING_BYTES);
}

static void advance(uint32_t size)
{
    head += size;
    atomic_store_explicit(&channel->head, head, memory_order_release);
}

static size_t rounded(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

bool record_builder__begin(struct record_builder *builder, enum wire_type type, size_t size)
{
    size = rounded(size);
    bool sample = type == WIRE_ALLOCATION || type == WIRE_MONITOR || type == WIRE_PARK || type == WIRE_JAVA_STACK;
    uint64_t used = head - atomic_load_explicit(&channel->tail, memory_order_acquire);
    size_t to_end = WIRE_RING_BYTES - head % WIRE_RING_BYTES;
    size_t padding = size > to_end ? to_end : 0;
    if (size > WIRE_MAX_RECORD_BYTES || used > WIRE_RING_BYTES ||
        used + padding + size + (sample ? KEPT_FROM_SAMPLES : 0) > WIRE_RING_BYTES)
        return false;
    if (padding) {
        *record_at(head) = (struct wire_record){ .size = padding, .type = WIRE_PADDING };
        advance(padding);
    }
    record_at(head)->type = type;
    builder->start = builder->at = (char *)record_at(head);
    return true;
}

void record_builder__commit(const struct record_builder *builder)
{
    uint32_t size = rounded(builder->at - builder->start);
    record_at(head)->size = size;
    advance(size);
}

void record_builder__head(struct record_builder *builder, const void *bytes, size_t size)
{
    size_t skipped = sizeof(struct wire_record);
    memcpy(builder->start + skipped, (const char *)bytes + skipped, size - skipped);
    if (builder->at == builder->start)
        builder->at += size;
}

void record_builder__bytes(struct record_builder *builder, const void *bytes, size_t size)
{
    memcpy(builder->at, bytes, size);
    builder->at += size;
}

size_t text_bytes(const char *text)
{
    return sizeof(uint16_t) + (text ? strnlen(text, WIRE_MAX_NAME) : 0);
}

void record_builder__text(struct record_builder *builder, const char *text)
{
    uint16_t length = text_bytes(text) - sizeof(length);
    record_builder__bytes(builder, &length, sizeof(length));
    record_builder__bytes(builder, text ? text : "", length);
}

void record_builder__class(struct record_builder *builder, struct class_name name)
{
    *builder->at++ = name.bootstrap;
    record_builder__text(builder, name.signature);
}

bool ring_writer__send(enum wire_type type, const void *bytes, size_t size, const char *text)
{
    struct record_builder builder;
    ring_writer__lock();
    bool room = record_builder__begin(&builder, type, size + text_bytes(text));
    if (room) {
        record_builder__head(&builder, bytes, size);
        if (text)
            record_builder__text(&builder, text);
        record_builder__commit(&builder);
    }
    ring_writer__unlock();
    return room;
}

void ring_writer__wake_agent(void)
{
    channel->wakeups++;
    futex_wake(&channel->wakeups);
}
