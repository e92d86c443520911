// A stretch of an executable file, read piece by piece when it is needed. Files are never mapped, since their owner
// can truncate them, and seldom copied, since the page cache has them already. A zeroed extent is empty.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct extent {
    int fd; // borrowed
    uint64_t offset, size;
    uint64_t address; // as linked
    uint8_t *copy;    // owned; if set, the file is not read
};

// Positions count from the extent's start. Returns how many bytes there were.
size_t extent__read_some(const struct extent *extent, uint64_t position, void *into, size_t most);
// False if there is no string, or an empty one. One that is too long is cut.
bool extent__string(const struct extent *extent, uint64_t position, char *into, size_t capacity);
// All of it for the caller to free, with a NUL after it; NULL if it is empty, unreadable or larger than `limit`.
void *extent__load(const struct extent *extent, size_t limit);

// As on FUSE and NFS.
bool file_has_server(int fd);
// Sees to it that no later read waits for a server. Where the file has one that takes a
// copy, and an extent larger than `copy_limit` becomes empty.
void extent__make_safe(struct extent *extent, size_t copy_limit);
// The same, and has the disk read ahead.
void extent__make_ready(struct extent *extent, size_t copy_limit);
void extent__free(struct extent *extent);

static inline bool extent__read(const struct extent *extent, uint64_t position, void *into, size_t size)
{
    return extent__read_some(extent, position, into, size) == size;
}

static inline bool extent__has(const struct extent *extent, uint64_t address)
{
    return address - extent->address < extent->size;
}

// The memory that it takes.
static inline size_t extent__bytes(const struct extent *extent)
{
    return extent->copy ? extent->size : 0;
}
