// How far something has got, in a small file beside the chunks. It is overwritten in place, which a full disk allows.
#pragma once

#include <stdint.h>

struct push_cursor {
    uint64_t place, step;
};

// Returns a descriptor or -errno.
int push_cursor_open(int dir, const char *name);
// Zeroed if the file is new.
struct push_cursor push_cursor_read(int fd);
int push_cursor_write(int fd, struct push_cursor push_cursor);
