// A stretch of an executable file, read piece by piece when it is needed. Files are never mapped, since their owner
// can truncate them, and seldom copied, since the page cache has them already. A zeroed extent is empty.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct file_range {
    int fd; // borrowed
    uint64_t offset, size;
    uint64_t address; // as linked
    uint8_t *copy;    // owned; if set, the file is not read
};

// Positions count from the extent's start. Returns how many bytes there were.
size_t file_range__read_some(const struct file_range *range, uint64_t position, void *into, size_t max);
// False if there is no string, or an empty one. One that is too long is cut.
bool file_range__string(const struct file_range *range, uint64_t position, char *into, size_t capacity);
// All of it for the caller to free, with a NUL after it; NULL if it is empty, unreadable or larger than `limit`.
void *file_range__load(const struct file_range *range, size_t limit);

// As on FUSE and NFS.
bool file_has_server(int fd);
// Sees to it that no later read waits for a server. Where the file has one that takes a
// copy, and an extent larger than `copy_limit` becomes empty.
void file_range__make_safe(struct file_range *range, size_t copy_limit);
// The same, and has the disk read ahead.
void file_range__make_ready(struct file_range *range, size_t copy_limit);
void file_range__free(struct file_range *range);

static inline bool file_range__read(const struct file_range *range, uint64_t position, void *into, size_t size)
{
    return file_range__read_some(range, position, into, size) == size;
}

static inline bool file_range__has(const struct file_range *range, uint64_t address)
{
    return address - range->address < range->size;
}

// The memory that it takes.
static inline size_t file_range__bytes(const struct file_range *range)
{
    return range->copy ? range->size : 0;
}
