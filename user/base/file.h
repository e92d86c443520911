// Descriptors and small files. Functions return 0, or a descriptor, or a negative errno.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

// Closes a descriptor unless it is negative, and sets it to -1.
void file_close(int *fd);
#define SCOPED_FD __attribute__((cleanup(file_close))) int

// A name by which a descriptor's file can be opened again, for calls that take only names.
struct fd_path {
    char text[32];
};
struct fd_path file_path_of(int fd);

// Appends the rest of a file to `into`; -EFBIG if more than `limit` bytes remain.
int file_read_all(int fd, size_t limit, struct buffer *into);
// The same by name, for files whose path no target controls (/proc, /sys, the user's own).
int file_read_at(int directory, const char *path, size_t limit, struct buffer *into);
int file_write_all(int fd, const void *bytes, size_t size);
// Exactly `size` bytes at `offset`; -ENODATA if the file ends first.
int file_read_exactly(int fd, void *into, size_t size, off_t offset);

// Opens `path` as if `root` were /, so that no symlink or .. leads out of it.
int file_open_in_root(int root, const char *path, int flags, mode_t mode);
// Opens for reading the file behind an O_PATH descriptor, which it closes, if that is a regular file: opening
// whatever a target has planted could block on a FIFO or start a device. A negative `path_fd` is passed through.
int file_reopen_regular(int path_fd);

// Tells whether a file has been written to, as `cp` does to one that exists. It has no padding.
struct file_version {
    uint64_t device, inode, size;
    uint64_t written_ns, changed_ns; // since 1970. A writer can put the first back, but not the second
};

// As far as the kernel knows: it asks no server, and so does not wait. Zeroed if it fails.
struct file_version file_version_of(int fd);
