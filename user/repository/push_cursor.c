#include "repository/push_cursor.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LINE_BYTES 42

int push_cursor_open(int dir, const char *name)
{
    int fd = openat(dir, name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    return fd < 0 ? -errno : fd;
}

struct push_cursor push_cursor_read(int fd)
{
    char line[LINE_BYTES + 1] = { 0 }, *rest;
    if (pread(fd, line, LINE_BYTES, 0) != LINE_BYTES)
        return (struct push_cursor){ 0 };
    uint64_t place = strtoull(line, &rest, 10);
    return (struct push_cursor){ place, strtoull(rest, NULL, 10) };
}

int push_cursor_write(int fd, struct push_cursor push_cursor)
{
    char line[LINE_BYTES + 1];
    snprintf(line, sizeof(line), "%020" PRIu64 " %020" PRIu64 "\n", push_cursor.place, push_cursor.step);
    ssize_t written = pwrite(fd, line, LINE_BYTES, 0);
    return written == LINE_BYTES ? 0 : written < 0 ? -errno : -ENOSPC;
}
