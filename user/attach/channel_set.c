#include "attach/channel_set.h"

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

#include "attach/agent_file.h"
#include "base/array.h"
#include "base/file.h"

bool channel__is_own(const struct channel *channel)
{
    uint8_t own[WIRE_BUILD_ID_BYTES];
    agent_file__build_id(own);
    return memcmp(channel->header->build_id, own, sizeof(own)) == 0;
}

void channel__wake_agent(const struct channel *channel)
{
    channel->header->wakeups++;
    syscall(SYS_futex, &channel->header->wakeups, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void channel__free_ring(const struct channel *channel)
{
    fallocate(channel->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, WIRE_HEADER_BYTES, WIRE_RING_BYTES);
}

static bool has_name(int dir, const char *entry, const char *name)
{
    char expected[64], text[sizeof(expected)];
    int length = snprintf(expected, sizeof(expected), "/memfd:%s (deleted)", name);
    return readlinkat(dir, entry, text, sizeof(text)) == length && memcmp(text, expected, length) == 0;
}

// Any file can be given that name. Only a plain memfd is safe to open, and only one that cannot shrink is safe to map.
int channel_open_memfd(int dir, const char *entry, const char *name, size_t size)
{
    if (!has_name(dir, entry, name))
        return -1;
    SCOPED_FD path = openat(dir, entry, O_PATH | O_CLOEXEC);
    SCOPED_FD model = memfd_create("model", MFD_CLOEXEC);
    struct statx found, plain;
    if (statx(path, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &found) != 0 ||
        statx(model, "", AT_EMPTY_PATH, 0, &plain) != 0 || found.stx_dev_major != plain.stx_dev_major ||
        found.stx_dev_minor != plain.stx_dev_minor)
        return -1;

    int fd = open(file_path_of(path).text, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    int seals = fd < 0 ? -1 : fcntl(fd, F_GET_SEALS);
    struct stat status;
    if (seals >= 0 && seals & F_SEAL_SHRINK && fstat(fd, &status) == 0 && (size_t)status.st_size == size)
        return fd;
    file_close(&fd);
    return -1;
}

// Leaves out a channel that its agent is still setting up.
static void add(struct channel_set *set, int dir, const char *name)
{
    int fd = channel_open_memfd(dir, name, WIRE_NAME, WIRE_CHANNEL_BYTES);
    struct wire_header *header =
        fd < 0 ? MAP_FAILED : mmap(NULL, WIRE_CHANNEL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (header != MAP_FAILED && header->magic == WIRE_MAGIC) {
        set->items[set->count++] = (struct channel){ fd, header };
        return;
    }
    if (header != MAP_FAILED)
        munmap(header, WIRE_CHANNEL_BYTES);
    file_close(&fd);
}

void channel_set__find(struct channel_set *set, int proc, size_t max)
{
    channel_set__close(set);
    int fd = openat(proc, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        file_close(&fd);
        return;
    }
    for (const struct dirent *entry; set->count < MAX_AGENTS && max-- > 0 && (entry = readdir(dir));)
        add(set, fd, entry->d_name);
    closedir(dir);
}

void channel_set__close(struct channel_set *set)
{
    channel_set__unlock(set); // a forked child may share the descriptors for a moment
    array__each (channel, set) {
        munmap(channel->header, WIRE_CHANNEL_BYTES);
        close(channel->fd);
    }
    set->count = 0;
}

bool channel_set__has_own(const struct channel_set *set)
{
    return set->count > 0 && channel__is_own(channel_set__choose(set, 0));
}

bool channel_set__is_complete(const struct channel_set *set)
{
    array__each (channel, set)
        if (channel->header->agent_count > set->count)
            return false;
    return true;
}

const struct channel *channel_set__choose(const struct channel_set *set, uint32_t features)
{
    const struct channel *best = set->items;
    array__each (channel, set) {
        if (channel__is_own(channel))
            return channel;
        if (__builtin_popcount(channel->header->features & features) >
            __builtin_popcount(best->header->features & features))
            best = channel;
    }
    return best;
}

// Whether another open file description than the channel's has the lock.
static bool is_locked(const struct channel *channel, enum wire_lock lock)
{
    struct flock probe = { .l_type = F_WRLCK, .l_start = lock, .l_len = 1 };
    return fcntl(channel->fd, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

// Stops at the first channel that refuses. Every weft goes through the channels in the same order, that of the JVM's
// descriptors, so one of two that race gets them all.
static bool set_locks(const struct channel_set *set, short type, enum wire_lock first, enum wire_lock last)
{
    struct flock range = { .l_type = type, .l_start = first, .l_len = last - first + 1 };
    array__each (channel, set)
        if (fcntl(channel->fd, F_OFD_SETLK, &range) != 0)
            return false;
    return true;
}

static bool take_locks(const struct channel_set *set, bool yields)
{
    if (yields && channel_set__is_wanted(set))
        return false;
    bool taken = set_locks(set, F_WRLCK, WIRE_LOCK_HELD, yields ? WIRE_LOCK_YIELDS : WIRE_LOCK_HELD);
    if (!taken)
        set_locks(set, F_UNLCK, WIRE_LOCK_HELD, WIRE_LOCK_YIELDS);
    if (!yields)
        set_locks(set, taken ? F_UNLCK : F_RDLCK, WIRE_LOCK_WANTED, WIRE_LOCK_WANTED);
    return taken;
}

int channel_set__lock(const struct channel_set *set, bool yields, uint32_t *holder)
{
    array__each (channel, set) {
        if (yields && wire_is_unclaimed(channel->header) && channel->header->ending == WIRE_RUNNING)
            return -EAGAIN;
        if (channel == set->items || is_locked(channel, WIRE_LOCK_HELD))
            *holder = channel->header->weft_pid;
    }
    if (!take_locks(set, yields))
        return -EBUSY;
    array__each (channel, set) {
        channel->header->weft_pid = getpid();
        channel->header->agent_count = set->count;
    }
    return 0;
}

void channel_set__unlock(const struct channel_set *set)
{
    set_locks(set, F_UNLCK, WIRE_LOCK_HELD, WIRE_LOCK_WANTED);
}

bool channel_set__is_taken(const struct channel_set *set)
{
    // In this order, a holder that is just now yielding does not count.
    array__each (channel, set)
        if (!is_locked(channel, WIRE_LOCK_YIELDS) && is_locked(channel, WIRE_LOCK_HELD))
            return true;
    return false;
}

bool channel_set__is_wanted(const struct channel_set *set)
{
    array__each (channel, set)
        if (is_locked(channel, WIRE_LOCK_WANTED))
            return true;
    return false;
}

// A session that is still starting is left to begin first, since the header would not show when it has ended.
static bool stop_session(const struct channel *channel)
{
    struct wire_header *header = channel->header;
    if (header->wanted == header->session)
        header->wanted = 0;
    bool idle = !header->wanted && (!header->session || header->ending != WIRE_RUNNING);
    if (idle)
        channel__free_ring(channel);
    else
        channel__wake_agent(channel);
    return idle;
}

bool channel_set__stop_others(const struct channel_set *set, const struct channel *chosen)
{
    bool idle = true;
    array__each (channel, set)
        idle &= channel == chosen || stop_session(channel);
    return idle;
}
