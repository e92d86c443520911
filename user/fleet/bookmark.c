#include "fleet/bookmark.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LINE_BYTES 42

int bookmark_open(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    return fd < 0 ? -errno : fd;
}

struct bookmark bookmark_read(int fd)
{
    char line[LINE_BYTES + 1] = { 0 }, *rest;
    if (pread(fd, line, LINE_BYTES, 0) != LINE_BYTES)
        return (struct bookmark){ 0 };
    uint64_t place = strtoull(line, &rest, 10);
    return (struct bookmark){ place, strtoull(rest, NULL, 10) };
}

int bookmark_write(int fd, struct bookmark bookmark)
{
    char line[LINE_BYTES + 1];
    snprintf(line, sizeof(line), "%020" PRIu64 " %020" PRIu64 "\n", bookmark.place, bookmark.step);
    ssize_t written = pwrite(fd, line, LINE_BYTES, 0);
    return written == LINE_BYTES ? 0 : written < 0 ? -errno : -ENOSPC;
}
