#include "agent/channel.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

#define KEPT_FROM_SAMPLES (WIRE_RING_BYTES / 8)

struct wire_header *channel;

static int channel_fd = -1;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t head; // the collector can write to the shared copy, so that one is never read

bool channel__open(const struct wire_request *request)
{
    // glibc has memfd_create only from 2.27.
    int fd = (int)syscall(SYS_memfd_create, WIRE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return false;
    void *memory = MAP_FAILED;
    if (ftruncate(fd, WIRE_CHANNEL_BYTES) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        memory = mmap(NULL, WIRE_CHANNEL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        close(fd);
        return false;
    }
    channel_fd = fd;
    channel = memory;
    if (request) {
        channel->request = *request;
        channel->wanted = 1;
    }
    channel->magic = WIRE_MAGIC;
    return true;
}

bool channel__held(void)
{
    struct flock probe = { .l_type = F_WRLCK, .l_start = WIRE_LOCK_HELD, .l_len = 1 };
    return fcntl(channel_fd, F_OFD_GETLK, &probe) != 0 || probe.l_type != F_UNLCK;
}

void channel__lock(void)
{
    pthread_mutex_lock(&lock);
}

void channel__unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void channel__reset(void)
{
    channel->start = channel->head = channel->tail = head;
    channel->unsampled_bytes = channel->has_carriers = 0;
    for (size_t loss = 0; loss < WIRE_LOSS_COUNT; loss++)
        channel->losses[loss] = 0;
}

void channel__lose(enum wire_loss loss)
{
    channel->losses[loss]++;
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

bool draft__begin(struct draft *draft, enum wire_type type, size_t size)
{
    size = rounded(size);
    bool sample = type == WIRE_ALLOCATION || type == WIRE_MONITOR || type == WIRE_PARK || type == WIRE_JAVA_STACK;
    uint64_t used = head - atomic_load_explicit(&channel->tail, memory_order_acquire);
    size_t to_end = WIRE_RING_BYTES - head % WIRE_RING_BYTES;
    size_t padding = size > to_end ? to_end : 0;
    if (size > WIRE_RECORD_MOST_BYTES || used > WIRE_RING_BYTES ||
        used + padding + size + (sample ? KEPT_FROM_SAMPLES : 0) > WIRE_RING_BYTES)
        return false;
    if (padding) {
        *record_at(head) = (struct wire_record){ .size = padding, .type = WIRE_PADDING };
        advance(padding);
    }
    record_at(head)->type = type;
    draft->start = draft->at = (char *)record_at(head);
    return true;
}

void draft__commit(const struct draft *draft)
{
    uint32_t size = rounded(draft->at - draft->start);
    record_at(head)->size = size;
    advance(size);
}

void draft__head(struct draft *draft, const void *bytes, size_t size)
{
    size_t skipped = sizeof(struct wire_record);
    memcpy(draft->start + skipped, (const char *)bytes + skipped, size - skipped);
    if (draft->at == draft->start)
        draft->at += size;
}

void draft__bytes(struct draft *draft, const void *bytes, size_t size)
{
    memcpy(draft->at, bytes, size);
    draft->at += size;
}

size_t text_bytes(const char *text)
{
    return sizeof(uint16_t) + (text ? strnlen(text, WIRE_NAME_MOST) : 0);
}

void draft__text(struct draft *draft, const char *text)
{
    uint16_t length = text_bytes(text) - sizeof(length);
    draft__bytes(draft, &length, sizeof(length));
    draft__bytes(draft, text ? text : "", length);
}

void draft__class(struct draft *draft, struct class_name name)
{
    *draft->at++ = name.bootstrap;
    draft__text(draft, name.signature);
}

bool channel__send(enum wire_type type, const void *bytes, size_t size, const char *text)
{
    struct draft draft;
    channel__lock();
    bool room = draft__begin(&draft, type, size + text_bytes(text));
    if (room) {
        draft__head(&draft, bytes, size);
        if (text)
            draft__text(&draft, text);
        draft__commit(&draft);
    }
    channel__unlock();
    return room;
}

void channel__ring(void)
{
    channel->doorbell++;
    futex_wake(&channel->doorbell);
}

void futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t timeout_ns)
{
    struct timespec timeout = { .tv_sec = timeout_ns / SECOND, .tv_nsec = timeout_ns % SECOND };
    syscall(SYS_futex, word, FUTEX_WAIT, seen, timeout_ns ? &timeout : NULL, NULL, 0);
}

void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
