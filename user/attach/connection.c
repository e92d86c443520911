#include "attach/connection.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

#define START_UP_SESSION 1

static bool has_channel_name(int dir, const char *name)
{
    static const char expected[] = "/memfd:" WIRE_NAME " (deleted)";
    char text[sizeof(expected)];
    return readlinkat(dir, name, text, sizeof(text)) == sizeof(text) - 1 &&
           memcmp(text, expected, sizeof(text) - 1) == 0;
}

// Anything can be given that name. Only a plain memfd is safe to open, and only a sealed one to map.
static int open_channel(int dir, const char *name)
{
    SCOPED_FD path = openat(dir, name, O_PATH | O_CLOEXEC);
    SCOPED_FD model = memfd_create("model", MFD_CLOEXEC);
    struct statx found, plain;
    if (statx(path, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &found) != 0 ||
        statx(model, "", AT_EMPTY_PATH, 0, &plain) != 0 || found.stx_dev_major != plain.stx_dev_major ||
        found.stx_dev_minor != plain.stx_dev_minor)
        return -ENOENT;

    int fd = open(file_path_of(path).text, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    int seals = fd < 0 ? -1 : fcntl(fd, F_GET_SEALS);
    struct stat status;
    if (seals >= 0 && seals & F_SEAL_SHRINK && fstat(fd, &status) == 0 && status.st_size == WIRE_CHANNEL_BYTES)
        return fd;
    file_close(&fd);
    return -ENOENT;
}

int connection__find(int proc, size_t max)
{
    int fd = openat(proc, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        file_close(&fd);
        return -ENOENT;
    }
    int channel = -ENOENT;
    for (const struct dirent *entry; channel < 0 && max-- > 0 && (entry = readdir(dir));)
        if (has_channel_name(fd, entry->d_name))
            channel = open_channel(fd, entry->d_name);
    closedir(dir);
    return channel;
}

// By another open file than `channel`.
static bool is_locked(int channel, enum wire_lock lock)
{
    struct flock probe = { .l_type = F_WRLCK, .l_start = lock, .l_len = 1 };
    return fcntl(channel, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

static bool set_locks(int channel, short type, enum wire_lock first, enum wire_lock last)
{
    return fcntl(channel, F_OFD_SETLK,
                 &(struct flock){ .l_type = type, .l_start = first, .l_len = last - first + 1 }) == 0;
}

bool connection__is_taken(int channel)
{
    // In this order, a collector that is just giving it up does not count.
    return !is_locked(channel, WIRE_LOCK_YIELDS) && is_locked(channel, WIRE_LOCK_HELD);
}

bool connection__is_wanted(const struct connection *connection)
{
    return is_locked(connection->fd, WIRE_LOCK_WANTED);
}

static bool is_unclaimed(const struct wire_header *header)
{
    return header->heartbeat == 0 && header->wanted == START_UP_SESSION;
}

static bool take(int channel, bool yields)
{
    if (yields)
        return !is_locked(channel, WIRE_LOCK_WANTED) && set_locks(channel, F_WRLCK, WIRE_LOCK_HELD, WIRE_LOCK_YIELDS);
    bool taken = set_locks(channel, F_WRLCK, WIRE_LOCK_HELD, WIRE_LOCK_HELD);
    set_locks(channel, taken ? F_UNLCK : F_RDLCK, WIRE_LOCK_WANTED, WIRE_LOCK_WANTED);
    return taken;
}

static uint32_t clamp_max(uint64_t value, uint32_t max)
{
    return value < 1 ? 1 : value < max ? value : max;
}

struct wire_request connection__request(const struct agent_request *request)
{
    return (struct wire_request){
        .features = (request->allocations ? WIRE_ALLOCATIONS : 0) | (request->live ? WIRE_LIVE : 0) |
                    (request->live && request->live_gc ? WIRE_LIVE_GC : 0) |
                    (request->locks ? WIRE_MONITORS | WIRE_PARKS : 0) | (request->java_stacks ? WIRE_JAVA_STACKS : 0),
        .allocation_interval = clamp_max(request->allocation_interval, INT32_MAX),
        .live_objects = clamp_max(request->live_objects, WIRE_MAX_OBJECTS),
        .max_frames = clamp_max(request->max_frames, WIRE_MAX_FRAMES),
        .lock_ns = request->lock_ns,
        .roots_ns = request->live ? request->live_roots_ns : 0,
        .id_bytes = request->method_id_bytes,
    };
}

int connection__open(struct connection *connection, int channel, bool yields, uint32_t *holder)
{
    struct wire_header *header = mmap(NULL, WIRE_CHANNEL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, channel, 0);
    if (header == MAP_FAILED) {
        file_close(&channel);
        return -errno;
    }
    bool is_ready = header->magic == WIRE_MAGIC;
    // The recording that has started the JVM is about to come for its session.
    bool is_spoken_for = yields && is_unclaimed(header) && header->ending == WIRE_RUNNING;
    int err = !is_ready || is_spoken_for ? -EAGAIN : take(channel, yields) ? 0 : -EBUSY;
    if (err) {
        *holder = header->collector_pid;
        munmap(header, WIRE_CHANNEL_BYTES);
        if (err != -EBUSY)
            close(channel);
        return err;
    }
    header->collector_pid = getpid();
    *connection = (struct connection){ .fd = channel, .header = header, .asked = header->asked };
    return 0;
}

void connection__close(struct connection *connection)
{
    if (!connection->header)
        return;
    // The ring's pages count against the JVM.
    if (connection->header->session == connection->session && connection->header->ending != WIRE_RUNNING)
        fallocate(connection->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, WIRE_HEADER_BYTES, WIRE_RING_BYTES);
    connection->header->wanted = 0;
    connection__ring(connection);
    set_locks(connection->fd, F_UNLCK, WIRE_LOCK_HELD, WIRE_LOCK_WANTED);
    munmap(connection->header, WIRE_CHANNEL_BYTES);
    file_close(&connection->fd);
    connection->header = NULL;
}

void connection__begin(struct connection *connection, const struct agent_request *request)
{
    struct wire_header *header = connection->header;
    struct wire_request wanted = connection__request(request);
    bool unclaimed = is_unclaimed(header);
    header->heartbeat++;
    if (unclaimed && memcmp(&header->request, &wanted, sizeof(wanted)) == 0) {
        connection->session = START_UP_SESSION;
        return;
    }
    // The heartbeat only grows, so no session before has had this number.
    connection->session = header->heartbeat % (UINT32_MAX - 2) + 2;
    header->request = wanted;
    header->live_limit = 0;
    header->wanted = connection->session;
    connection__ring(connection);
}

bool connection__has_begun(struct connection *connection)
{
    if (connection->header->session != connection->session)
        return false;
    connection->tail = connection->header->start & ~7ULL;
    return true;
}

bool connection__began_with_jvm(const struct connection *connection)
{
    return connection->session == START_UP_SESSION;
}

void connection__ring(struct connection *connection)
{
    connection->header->doorbell++;
    syscall(SYS_futex, &connection->header->doorbell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void connection__ask(struct connection *connection, struct wire_stack_request stack_request)
{
    connection->header->stack_requests[connection->asked % WIRE_STACK_REQUESTS] = stack_request;
    connection->header->asked = ++connection->asked;
    connection__ring(connection);
}

int connection__read(struct connection *connection, void *into)
{
    uint64_t waiting = connection->header->head - connection->tail;
    if (waiting == 0)
        return 0;
    size_t offset = connection->tail % WIRE_RING_BYTES;
    const char *start = (const char *)connection->header + WIRE_HEADER_BYTES + offset;
    uint32_t size = *(const volatile uint32_t *)start;
    if (waiting > WIRE_RING_BYTES || size > waiting || size < sizeof(struct wire_record) || size % 8 != 0 ||
        size > WIRE_MAX_RECORD_BYTES || size > WIRE_RING_BYTES - offset)
        return -EBADMSG;
    memcpy(into, start, size);
    connection->tail += size;
    atomic_store_explicit(&connection->header->tail, connection->tail, memory_order_release);
    return (int)size;
}
