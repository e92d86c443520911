// How far something has got, in a small file beside the chunks. It is overwritten in place, which a full disk allows.
#pragma once

#include <stdint.h>

struct bookmark {
    uint64_t place, step;
};

// Returns a descriptor or -errno.
int bookmark_open(int folder, const char *name);
// Zeroed if the file is new.
struct bookmark bookmark_read(int fd);
int bookmark_write(int fd, struct bookmark bookmark);
