// A byte range of an ELF file, read with pread on demand. Files are never mapped, because their owner could truncate
// them and crash weft, and seldom copied, because the page cache already holds them. A zeroed struct is an empty range.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct file_range {
    int fd; // borrowed
    uint64_t offset, size;
    uint64_t address; // the ELF virtual address of the first byte
    uint8_t *copy;    // owned; if set, the file is not read
};

// `position` is relative to the start of the range. Returns the number of bytes read.
size_t file_range__read_some(const struct file_range *range, uint64_t position, void *into, size_t max);
// Reads a C string, truncated to fit. Returns false if it is missing or empty.
bool file_range__string(const struct file_range *range, uint64_t position, char *into, size_t capacity);
// Reads the whole range and appends a NUL; the caller frees the result. NULL if empty, unreadable or larger than
// `limit`.
void *file_range__load(const struct file_range *range, size_t limit);

// Whether the file is on a network or FUSE file system, where a read can block for as long as the server likes.
bool file_on_network_fs(int fd);
// If the file is on such a file system, copies the range into memory, so that no later read can block. A range larger
// than `copy_limit` then becomes empty.
void file_range__copy_if_network_fs(struct file_range *range, size_t copy_limit);
// As above, and for a local file starts readahead.
void file_range__prefetch(struct file_range *range, size_t copy_limit);
void file_range__free(struct file_range *range);

static inline bool file_range__read(const struct file_range *range, uint64_t position, void *into, size_t size)
{
    return file_range__read_some(range, position, into, size) == size;
}

static inline bool file_range__has(const struct file_range *range, uint64_t address)
{
    return address - range->address < range->size;
}

// The heap memory that the range uses.
static inline size_t file_range__bytes(const struct file_range *range)
{
    return range->copy ? range->size : 0;
}
