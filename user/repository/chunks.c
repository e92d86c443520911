#include "repository/chunks.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define SECONDS_FORMAT "%Y%m%dT%H%M%S."

struct chunk_name chunk_name(uint64_t start_ns)
{
    struct chunk_name name;
    struct tm calendar;
    gmtime_r(&(time_t){ (time_t)(start_ns / SECOND) }, &calendar);
    size_t length = strftime(name.text, sizeof(name.text), SECONDS_FORMAT, &calendar);
    snprintf(name.text + length, sizeof(name.text) - length, "%09uZ.jfr", (unsigned)(start_ns % SECOND));
    return name;
}

static bool parse_name(const char *name, uint64_t *start_ns)
{
    struct tm calendar = { 0 };
    const char *fraction = strptime(name, SECONDS_FORMAT, &calendar);
    if (!fraction)
        return false;
    *start_ns = (uint64_t)timegm(&calendar) * SECOND + strtoull(fraction, NULL, 10);
    return strcmp(name, chunk_name(*start_ns).text) == 0;
}

static int by_time(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

int chunks_list(int dir, chunk_starts *starts)
{
    starts->count = 0;
    struct dirent **entries;
    int count = scandirat(dir, ".", &entries, NULL, NULL);
    if (count < 0)
        return -errno;
    array__reserve(starts, count);
    for (int i = 0; i < count; i++) {
        starts->count += parse_name(entries[i]->d_name, &starts->items[starts->count]);
        free(entries[i]);
    }
    free(entries);
    qsort(starts->items, starts->count, sizeof(*starts->items), by_time);
    return 0;
}

int chunk_open(int dir, uint64_t start_ns, int flags, struct jfr_header *header)
{
    int fd = openat(dir, chunk_name(start_ns).text, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return -errno;
    struct stat status;
    if (file_read_exactly(fd, header, sizeof(*header), 0) == 0 && fstat(fd, &status) == 0 &&
        memcmp(header->magic, JFR_MAGIC, sizeof(header->magic)) == 0 && be64toh(header->start_ns) == start_ns &&
        be64toh(header->size) > sizeof(*header) && be64toh(header->size) <= (uint64_t)status.st_size)
        return fd;
    close(fd);
    return -EBADMSG;
}

int chunk_read(int fd, uint64_t start_ns, struct dictionary *dict, struct event_sink sink, struct error *error)
{
    struct jfr_reader *reader = NULL;
    struct jfr_chunk chunk;
    struct chunk_name name = chunk_name(start_ns);
    int err = jfr_reader__open(fd, name.text, dict, &reader, error);
    if (err == 0 && (err = jfr_reader__next(reader, &chunk, error)) > 0)
        err = jfr_reader__events(reader, sink, error);
    jfr_reader__free(reader);
    return err < 0 ? err : 0;
}
