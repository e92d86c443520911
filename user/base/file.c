#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"

void file_close(int *fd)
{
    int saved_errno = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved_errno;
}

struct fd_path file_path_of(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

int file_read_all(int fd, size_t limit, struct buffer *into)
{
    for (size_t total = 0; total <= limit;) {
        size_t step = total < 64 * KIB ? 4 * KIB : 64 * KIB;
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer__room(into, step), step));
        if (count <= 0)
            return count < 0 ? -errno : 0;
        into->size += count;
        total += count;
    }
    return -EFBIG;
}

int file_read_at(int directory, const char *path, size_t limit, struct buffer *into)
{
    SCOPED_FD fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : file_read_all(fd, limit, into);
}

int file_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));
        if (count < 0)
            return -errno;
        done += count;
    }
    return 0;
}

int file_read_exactly(int fd, void *into, size_t size, off_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(pread(fd, (char *)into + done, size - done, offset + (off_t)done));
        if (count <= 0)
            return count < 0 ? -errno : -ENODATA;
        done += count;
    }
    return 0;
}

int file_open_in_root(int root, const char *path, int flags, mode_t mode)
{
    struct open_how how = {
        .flags = flags | O_CLOEXEC,
        .mode = mode,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    long fd = syscall(SYS_openat2, root, path, &how, sizeof(how));
    return fd < 0 ? -errno : (int)fd;
}

// Files on these pseudo file systems look regular, but opening or reading one can have effects, as with /proc/kmsg.
static bool is_kernel_interface(int fd)
{
    static const uint32_t kinds[] = { PROC_SUPER_MAGIC, SYSFS_MAGIC,   DEBUGFS_MAGIC,      TRACEFS_MAGIC,
                                      SECURITYFS_MAGIC, SELINUX_MAGIC, CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
                                      EFIVARFS_MAGIC,   BPF_FS_MAGIC };
    struct statfs system = { 0 };
    fstatfs(fd, &system);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if ((uint32_t)system.f_type == kinds[i])
            return true;
    }
    return false;
}

int file_reopen_regular(int path_fd)
{
    if (path_fd < 0)
        return path_fd;
    SCOPED_FD owned = path_fd;
    struct stat status;
    if (fstat(owned, &status) != 0)
        return -errno;
    if (!S_ISREG(status.st_mode) || is_kernel_interface(owned))
        return -EINVAL;

    // O_NONBLOCK: a lease that the target holds on the file must not block weft.
    int fd = open(file_path_of(owned).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? -errno : fd;
}

struct file_version file_version_of(int fd)
{
    struct statx status = { 0 };
    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_SIZE | STATX_MTIME | STATX_CTIME, &status);
    return (struct file_version){
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .inode = status.stx_ino,
        .size = status.stx_size,
        .written_ns = status.stx_mtime.tv_sec * SECOND + status.stx_mtime.tv_nsec,
        .changed_ns = status.stx_ctime.tv_sec * SECOND + status.stx_ctime.tv_nsec,
    };
}
