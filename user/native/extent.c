#include "native/extent.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/vfs.h>

#include "base/file.h"

#define READ_AHEAD_MOST_BYTES (8 * MIB)
#define USUAL_NAME_BYTES 256

size_t extent__read_some(const struct extent *extent, uint64_t position, void *into, size_t most)
{
    if (position >= extent->size)
        return 0;
    size_t size = MIN(most, extent->size - position);
    if (extent->copy)
        memcpy(into, extent->copy + position, size);
    else if (file_read_exactly(extent->fd, into, size, (off_t)(extent->offset + position)) != 0)
        return 0;
    return size;
}

bool extent__string(const struct extent *extent, uint64_t position, char *into, size_t capacity)
{
    size_t size = extent__read_some(extent, position, into, MIN(capacity - 1, USUAL_NAME_BYTES));
    if (!memchr(into, 0, size))
        size += extent__read_some(extent, position + size, into + size, capacity - 1 - size);
    into[size] = 0;
    return into[0];
}

void *extent__load(const struct extent *extent, size_t limit)
{
    if (!extent->size || extent->size > limit)
        return NULL;
    void *bytes = mem_zeroed(extent->size + 1, 1);
    if (extent__read(extent, 0, bytes, extent->size))
        return bytes;
    free(bytes);
    return NULL;
}

bool file_has_server(int fd)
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

void extent__make_safe(struct extent *extent, size_t copy_limit)
{
    if (extent->size && !extent->copy && file_has_server(extent->fd) &&
        !(extent->copy = extent__load(extent, copy_limit)))
        extent->size = 0;
}

void extent__make_ready(struct extent *extent, size_t copy_limit)
{
    extent__make_safe(extent, copy_limit);
    if (extent->size && !extent->copy)
        posix_fadvise(extent->fd, (off_t)extent->offset, MIN(extent->size, READ_AHEAD_MOST_BYTES), POSIX_FADV_WILLNEED);
}

void extent__free(struct extent *extent)
{
    free(extent->copy);
    *extent = (struct extent){ 0 };
}
