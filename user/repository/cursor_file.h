// Two numbers that must survive a restart of the daemon, such as how far an exporter has got, in a small file beside
// the chunks. The file is overwritten in place, so that writing works on a full disk too.
#pragma once

#include <stdint.h>

struct file_cursor {
    uint64_t position, step;
};

// Returns a descriptor or -errno.
int cursor_file_open(int dir, const char *name);
// Zeroed if the file is new.
struct file_cursor cursor_file_read(int fd);
int cursor_file_write(int fd, struct file_cursor cursor);
