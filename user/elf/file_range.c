#include "elf/file_range.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/vfs.h>

#include "base/file.h"

#define MAX_READ_AHEAD_BYTES (8 * MIB)
#define USUAL_NAME_BYTES 256

size_t file_range__read_some(const struct file_range *range, uint64_t position, void *into, size_t max)
{
    if (position >= range->size)
        return 0;
    size_t size = MIN(max, range->size - position);
    if (range->copy)
        memcpy(into, range->copy + position, size);
    else if (file_read_exactly(range->fd, into, size, (off_t)(range->offset + position)) != 0)
        return 0;
    return size;
}

bool file_range__string(const struct file_range *range, uint64_t position, char *into, size_t capacity)
{
    size_t size = file_range__read_some(range, position, into, MIN(capacity - 1, USUAL_NAME_BYTES));
    if (!memchr(into, 0, size))
        size += file_range__read_some(range, position + size, into + size, capacity - 1 - size);
    into[size] = 0;
    return into[0];
}

void *file_range__load(const struct file_range *range, size_t limit)
{
    if (!range->size || range->size > limit)
        return NULL;
    void *bytes = mem_zeroed(range->size + 1, 1);
    if (file_range__read(range, 0, bytes, range->size))
        return bytes;
    free(bytes);
    return NULL;
}

bool file_on_network_fs(int fd)
{
    struct statfs system;
    if (fstatfs(fd, &system) != 0)
        return true;
    switch ((uint32_t)system.f_type) {
    case FUSE_SUPER_MAGIC:
    case NFS_SUPER_MAGIC:
    case CIFS_SUPER_MAGIC:
    case SMB2_SUPER_MAGIC:
    case CEPH_SUPER_MAGIC:
    case V9FS_MAGIC:
        return true;
    default:
        return false;
    }
}

void file_range__copy_if_network_fs(struct file_range *range, size_t copy_limit)
{
    if (range->size && !range->copy && file_on_network_fs(range->fd) &&
        !(range->copy = file_range__load(range, copy_limit)))
        range->size = 0;
}

void file_range__prefetch(struct file_range *range, size_t copy_limit)
{
    file_range__copy_if_network_fs(range, copy_limit);
    if (range->size && !range->copy)
        posix_fadvise(range->fd, (off_t)range->offset, MIN(range->size, MAX_READ_AHEAD_BYTES), POSIX_FADV_WILLNEED);
}

void file_range__free(struct file_range *range)
{
    free(range->copy);
    *range = (struct file_range){ 0 };
}
