// Helpers for file descriptors and small files. Functions return 0 or a descriptor, or else a negative errno.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

// Closes a descriptor unless it is negative, and sets it to -1.
void file_close(int *fd);
#define SCOPED_FD __attribute__((cleanup(file_close))) int

// A descriptor's /proc/self/fd path, for calls that take only a path.
struct fd_path {
    char text[32];
};
struct fd_path file_path_of(int fd);

// Appends the rest of a file to `into`; -EFBIG if more than `limit` bytes remain.
int file_read_all(int fd, size_t limit, struct buffer *into);
// Like file_read_all, by path. Only for paths that no target controls: /proc, /sys and the user's own.
int file_read_at(int directory, const char *path, size_t limit, struct buffer *into);
int file_write_all(int fd, const void *bytes, size_t size);
// Exactly `size` bytes at `offset`; -ENODATA if the file ends first.
int file_read_exactly(int fd, void *into, size_t size, off_t offset);

// Opens `path` as if `root` were /, so that no symlink or .. leads out of it.
int file_open_in_root(int root, const char *path, int flags, mode_t mode);
// Reopens an O_PATH descriptor for reading, and closes it. Anything but a regular file is refused, since a target could
// plant a FIFO that blocks or a device that acts on open. A negative `path_fd` is returned as it is.
int file_reopen_regular(int path_fd);

// Identifies a file's content, to detect a write in place such as `cp` makes. It has no padding, so memcmp works.
struct file_version {
    uint64_t device, inode, size;
    uint64_t written_ns, changed_ns; // mtime and ctime; a writer can restore the first, but not the second
};

// Uses the kernel's cached attributes, so it never waits for a file server. The result is zeroed on failure.
struct file_version file_version_of(int fd);
