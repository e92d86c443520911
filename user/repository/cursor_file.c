#include "repository/cursor_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LINE_BYTES 42

int cursor_file_open(int dir, const char *name)
{
    int fd = openat(dir, name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    return fd < 0 ? -errno : fd;
}

struct file_cursor cursor_file_read(int fd)
{
    char line[LINE_BYTES + 1] = { 0 }, *rest;
    if (pread(fd, line, LINE_BYTES, 0) != LINE_BYTES)
        return (struct file_cursor){ 0 };
    uint64_t position = strtoull(line, &rest, 10);
    return (struct file_cursor){ position, strtoull(rest, NULL, 10) };
}

int cursor_file_write(int fd, struct file_cursor cursor)
{
    char line[LINE_BYTES + 1];
    snprintf(line, sizeof(line), "%020" PRIu64 " %020" PRIu64 "\n", cursor.position, cursor.step);
    ssize_t written = pwrite(fd, line, LINE_BYTES, 0);
    return written == LINE_BYTES ? 0 : written < 0 ? -errno : -ENOSPC;
}
