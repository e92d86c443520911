#include "attach/malloc_channel.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "attach/agent_file.h"
#include "attach/channel_set.h"
#include "base/clock.h"
#include "base/file.h"
#include "host/procfs.h"

static void try_descriptor(struct malloc_link *link, int proc, int descriptor, pid_t inner_pid)
{
    char path[32];
    snprintf(path, sizeof(path), "fd/%d", descriptor);
    int fd = channel_open_memfd(proc, path, MALLOC_CHANNEL_NAME, sizeof(*link->channel));
    struct malloc_channel *channel =
        fd < 0 ? MAP_FAILED : mmap(NULL, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    uint8_t own[WIRE_BUILD_ID_BYTES];
    agent_file__build_id(own);
    if (channel != MAP_FAILED && channel->header.magic == WIRE_MAGIC && channel->header.pid == (uint32_t)inner_pid &&
        memcmp(channel->header.build_id, own, sizeof(own)) == 0) {
        *link = (struct malloc_link){ fd, channel };
        return;
    }
    if (channel != MAP_FAILED)
        munmap(channel, sizeof(*channel));
    file_close(&fd);
}

// Two wefts that attach at once may each load a copy of the hooks. Both then use the first.
bool malloc_link__find(struct malloc_link *link, int proc, pid_t inner_pid)
{
    pid_array descriptors = { 0 };
    if (!link->channel)
        procfs_list(proc, "fd", &descriptors);
    for (size_t i = 0; i < descriptors.count && !link->channel; i++)
        try_descriptor(link, proc, descriptors.items[i], inner_pid);
    array__free(&descriptors);
    return link->channel;
}

static bool set_lock(const struct malloc_link *link, short type, enum wire_lock lock)
{
    return fcntl(link->fd, F_OFD_SETLK, &(struct flock){ .l_type = type, .l_start = lock, .l_len = 1 }) == 0;
}

static void ask_for(const struct malloc_link *link, uint32_t session)
{
    struct malloc_header *header = &link->channel->header;
    header->wanted = session;
    header->wakeups++;
    syscall(SYS_futex, &header->wakeups, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void malloc_link__close(struct malloc_link *link, bool has_session)
{
    if (!link->channel)
        return;
    if (has_session)
        ask_for(link, 0);
    // A forked child may share the descriptor for a moment.
    set_lock(link, F_UNLCK, WIRE_LOCK_HELD);
    set_lock(link, F_UNLCK, WIRE_LOCK_WANTED);
    munmap(link->channel, sizeof(*link->channel));
    close(link->fd);
    *link = (struct malloc_link){ 0 };
}

bool malloc_link__is_wanted(const struct malloc_link *link)
{
    struct flock probe = { .l_type = F_WRLCK, .l_start = WIRE_LOCK_WANTED, .l_len = 1 };
    return fcntl(link->fd, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

bool malloc_link__lock(const struct malloc_link *link, bool yields)
{
    if (yields && (link->channel->header.awaits_launcher || malloc_link__is_wanted(link)))
        return false;
    bool is_taken = set_lock(link, F_WRLCK, WIRE_LOCK_HELD);
    if (!yields)
        set_lock(link, is_taken ? F_UNLCK : F_RDLCK, WIRE_LOCK_WANTED);
    if (is_taken)
        link->channel->header.weft_pid = getpid();
    return is_taken;
}

// The hooks remember the last number that they served, which the header no longer shows. The clock gives a new one.
uint32_t malloc_link__begin(const struct malloc_link *link, uint64_t interval)
{
    uint32_t session = (uint32_t)(clock_now_ns() / MICROSECOND) | 1;
    link->channel->header.interval = interval;
    ask_for(link, session);
    return session;
}
