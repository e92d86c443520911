#include "capture/side_band.h"

#include <limits.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/perf.h"

// The layouts of the perf records that are read here. Each record ends with its timestamp.
union perf_record {
    struct perf_event_header header;
    struct {
        struct perf_event_header header;
        uint32_t pid, parent_pid, tid, parent_tid;
    } task;
    struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        char name[16];
    } comm;
    struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        uint64_t start, size, offset;
        uint32_t major, minor;
        uint64_t inode, generation;
        uint32_t protection, flags;
        char path[PATH_MAX + 2 * sizeof(uint64_t)];
    } map;
};

struct side_band {
    int fd;
    struct perf_event_mmap_page *control;
    size_t mapped_bytes;
    uint64_t enabled_ns;
    uint64_t throttled_since_ns, throttled_ns; // `throttled_since_ns` is 0 while nothing is throttled
    ARRAY(struct sideband_event *) events;
};

void side_band_match_format(struct perf_event_attr *attributes)
{
    attributes->sample_type = PERF_SAMPLE_TIME;
    attributes->sample_id_all = true;
    attributes->use_clockid = true;
    attributes->clockid = CLOCK_MONOTONIC;
}

int side_band__new(int cpu, size_t pages, int poller, struct side_band **result, struct error *error)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .mmap = true,
        .mmap2 = true,
        .comm = true,
        .comm_exec = true,
        .task = true,
        .watermark = true,
        .wakeup_watermark = pages * getpagesize() / 4,
    };
    side_band_match_format(&attributes);
    int fd = perf_open(&attributes, cpu, "dummy", error);
    if (fd < 0)
        return fd;

    struct side_band *band = mem_new(struct side_band);
    band->fd = fd;
    band->mapped_bytes = (pages + 1) * getpagesize();
    void *mapped = mmap(NULL, band->mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    band->control = mapped == MAP_FAILED ? NULL : mapped;
    if (!band->control || epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) ||
        ioctl(fd, PERF_EVENT_IOC_ENABLE, 0)) {
        int err = error__set(error, errno,
                             "cannot map perf's buffer for CPU %d: %m; give weft CAP_IPC_LOCK, or raise "
                             "kernel.perf_event_mlock_kb",
                             cpu);
        side_band__free(band);
        return err;
    }
    *result = band;
    return 0;
}

static void free_events(struct side_band *band)
{
    array__each (sideband, &band->events)
        free(*sideband);
    band->events.count = 0;
}

void side_band__free(struct side_band *band)
{
    if (!band)
        return;
    free_events(band);
    array__free(&band->events);
    if (band->control)
        munmap(band->control, band->mapped_bytes);
    file_close(&band->fd);
    free(band);
}

int side_band__adopt(struct side_band *band, int sampler)
{
    return ioctl(sampler, PERF_EVENT_IOC_SET_OUTPUT, band->fd) == 0 ? 0 : -errno;
}

uint64_t side_band__take_throttled_ns(struct side_band *band)
{
    uint64_t throttled_ns = band->throttled_ns;
    band->throttled_ns = 0;
    return throttled_ns;
}

// The CPU's next timer tick unthrottles all of its events together, so one interval covers them all.
static void note_throttling(struct side_band *band, uint32_t type, uint64_t time_ns)
{
    if (type == PERF_RECORD_THROTTLE && !band->throttled_since_ns) {
        band->throttled_since_ns = time_ns;
    } else if (type == PERF_RECORD_UNTHROTTLE && band->throttled_since_ns) {
        band->throttled_ns += time_ns - band->throttled_since_ns;
        band->throttled_since_ns = 0;
    }
}

bool side_band__running(struct side_band *band)
{
    struct {
        uint64_t count, enabled_ns;
    } values;
    if (read(band->fd, &values, sizeof(values)) != sizeof(values) || values.enabled_ns == band->enabled_ns)
        return false;
    band->enabled_ns = values.enabled_ns;
    return true;
}

static void copy_out(const struct side_band *band, uint64_t position, void *into, size_t size)
{
    const char *data = (const char *)band->control + band->control->data_offset;
    size_t offset = position & (band->control->data_size - 1), to_end = band->control->data_size - offset;
    memcpy(into, data + offset, size < to_end ? size : to_end);
    if (size > to_end)
        memcpy((char *)into + to_end, data, size - to_end);
}

static struct sideband_event *new_sideband_event(const struct sideband_event *head, const char *text)
{
    struct sideband_event *sideband = mem_resize(NULL, sizeof(*head) + strlen(text) + 1, 1);
    *sideband = *head;
    memcpy(sideband->text, text, strlen(text) + 1);
    return sideband;
}

// Returns NULL for a record of no interest, such as one of a task outside weft's PID namespace, which has no pid.
static struct sideband_event *translate(const union perf_record *perf_record)
{
    if (perf_record->header.type == PERF_RECORD_LOST)
        return new_sideband_event(&(struct sideband_event){ .kind = SIDEBAND_LOST }, "");
    struct sideband_event head = { .pid = perf_record->task.pid, .tid = perf_record->comm.tid };
    if ((int32_t)head.pid <= 0)
        return NULL;

    switch (perf_record->header.type) {
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        head.kind = perf_record->header.type == PERF_RECORD_FORK ? SIDEBAND_FORK : SIDEBAND_EXIT;
        head.tid = perf_record->task.tid;
        head.parent_pid = perf_record->task.parent_pid;
        return new_sideband_event(&head, "");
    case PERF_RECORD_COMM:
        head.kind = SIDEBAND_EXEC;
        return perf_record->header.misc & PERF_RECORD_MISC_COMM_EXEC ? new_sideband_event(&head, perf_record->comm.name)
                                                                     : NULL;
    case PERF_RECORD_MMAP2:
        head.kind = SIDEBAND_MAP;
        head.start = perf_record->map.start;
        head.end = perf_record->map.start + perf_record->map.size;
        head.offset = perf_record->map.offset;
        head.inode = perf_record->map.inode;
        return new_sideband_event(&head, perf_record->map.path);
    default:
        return NULL;
    }
}

void side_band__gather(struct side_band *band, uint64_t until_ns, timed_record_array *records)
{
    free_events(band);
    uint64_t head = __atomic_load_n(&band->control->data_head, __ATOMIC_ACQUIRE), tail = band->control->data_tail;
    while (tail < head) {
        union perf_record perf_record;
        uint64_t time_ns;
        copy_out(band, tail, &perf_record.header, sizeof(perf_record.header));
        size_t size = perf_record.header.size;
        copy_out(band, tail + size - sizeof(time_ns), &time_ns, sizeof(time_ns));
        if (time_ns > until_ns)
            break;
        copy_out(band, tail, &perf_record, size < sizeof(perf_record) ? size : sizeof(perf_record));
        tail += size;

        note_throttling(band, perf_record.header.type, time_ns);
        struct sideband_event *sideband = translate(&perf_record);
        if (sideband) {
            array__push(&band->events, sideband);
            array__push(records, (struct timed_record){ .time_ns = time_ns, .sideband = sideband });
        }
    }
    __atomic_store_n(&band->control->data_tail, tail, __ATOMIC_RELEASE);
}
