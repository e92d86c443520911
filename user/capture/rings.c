#include "capture/rings.h"

#include <bpf/bpf.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

struct ring {
    int fd;
    unsigned long *consumer;
    // The producer's page, followed by the data mapped twice in a row, so that a record that wraps is contiguous.
    const unsigned long *producer;
    unsigned long gathered;
};

struct rings {
    size_t bytes, page;
    ARRAY(struct ring) all;
};

static void *map_or_null(int fd, size_t size, int protection, off_t offset)
{
    void *mapped = mmap(NULL, size, protection, MAP_SHARED, fd, offset);
    return mapped == MAP_FAILED ? NULL : mapped;
}

static int open_ring(struct rings *rings, struct ring *ring, int poller)
{
    ring->fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "weft_ring", 0, 0, rings->bytes, NULL);
    if (ring->fd < 0 || !(ring->consumer = map_or_null(ring->fd, rings->page, PROT_READ | PROT_WRITE, 0)) ||
        !(ring->producer = map_or_null(ring->fd, rings->page + 2 * rings->bytes, PROT_READ, rings->page)))
        return -errno;
    // Edge-triggered, since a ring counts as readable with a single record in it.
    struct epoll_event event = { .events = EPOLLIN | EPOLLET };
    return epoll_ctl(poller, EPOLL_CTL_ADD, ring->fd, &event) == 0 ? 0 : -errno;
}

int rings__new(size_t count, size_t bytes, int poller, struct rings **result, struct error *error)
{
    struct rings *rings = mem_new(struct rings);
    *rings = (struct rings){ .bytes = bytes, .page = getpagesize() };
    for (size_t i = 0; i < count; i++) {
        array__push(&rings->all, (struct ring){ .fd = -1 });
        int err = open_ring(rings, &rings->all.items[i], poller);
        if (err) {
            rings__free(rings);
            return error__set(error, -err, "cannot make a BPF ring of %s: %m; try a smaller --ring-size",
                              format_size(bytes).text);
        }
    }
    *result = rings;
    return 0;
}

void rings__free(struct rings *rings)
{
    if (!rings)
        return;
    array__each (ring, &rings->all) {
        if (ring->consumer)
            munmap(ring->consumer, rings->page);
        if (ring->producer)
            munmap((void *)ring->producer, rings->page + 2 * rings->bytes);
        file_close(&ring->fd);
    }
    array__free(&rings->all);
    free(rings);
}

int rings__fd(const struct rings *rings, size_t index)
{
    return rings->all.items[index].fd;
}

size_t rings__gather(struct rings *rings, uint64_t until_ns, timed_record_array *records)
{
    size_t fullest = 0;
    array__each (ring, &rings->all) {
        const char *data = (const char *)ring->producer + rings->page;
        unsigned long end = __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
        if (end - *ring->consumer > fullest)
            fullest = end - *ring->consumer;

        while (ring->gathered < end) {
            const char *header = data + (ring->gathered & (rings->bytes - 1));
            uint32_t length = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);
            const struct record *record = (const struct record *)(header + BPF_RINGBUF_HDR_SZ);
            if (length & BPF_RINGBUF_BUSY_BIT)
                break;
            if (!(length & BPF_RINGBUF_DISCARD_BIT)) {
                if (record->time_ns > until_ns)
                    break;
                array__push(records, (struct timed_record){ .time_ns = record->time_ns, .record = record });
            }
            ring->gathered += ((length & ~BPF_RINGBUF_DISCARD_BIT) + BPF_RINGBUF_HDR_SZ + 7) & ~7UL;
        }
    }
    return fullest;
}

void rings__release(struct rings *rings)
{
    array__each (ring, &rings->all)
        __atomic_store_n(ring->consumer, ring->gathered, __ATOMIC_RELEASE);
}
