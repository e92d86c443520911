#include "symbols/perf_map.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "elf/file_range.h"
#include "host/procfs.h"

#define MAX_FILE_BYTES (32 * MIB)
#define MAX_LINES MIB
#define READ_INTERVAL_FACTOR 50 // reading one file may use at most 1/50 of a CPU
#define MAX_LINE_NAME_BYTES 1024
#define PRESENT_INTERVAL_NS (100 * MILLISECOND)
#define ABSENT_INTERVAL_NS SECOND
#define STAT_FIELDS_BEFORE_START 20 // in /proc/PID/stat, from the end of comm to starttime

struct map_line {
    uint64_t start;
    uint32_t size;
    uint32_t name; // offset in `names`; a later line has a larger offset
};

// The parsed lines of a perf map, sorted by address and without overlaps.
struct lines {
    ARRAY(struct map_line) lines;
    struct buffer names;
    uint64_t inode, begin, end; // the file, and the byte range that was parsed
    char tail[64];              // the last bytes of that range, to detect a rewritten file
};

struct perf_map {
    struct workers *loaders;
    struct mem_budget *budget;
    bool lacked_room;
    struct lines known;
    uint64_t next_read_ns;
    bool reading, freed, warned, worth_waiting;

    // The worker owns these fields during a read. It also reads `known`.
    int root;
    pid_t pid, inner_pid;
    bool present, changed;
    uint64_t took_ns;
    struct lines fresh;
};

static size_t bytes_of(const struct lines *lines)
{
    return lines->lines.capacity * sizeof(struct map_line) + lines->names.capacity;
}

static void free_lines(struct lines *lines)
{
    array__free(&lines->lines);
    buffer__free(&lines->names);
}

// Anyone can write to /tmp, and pids are reused. So the file must belong to the process's user or to root, and be no
// older than the process. If the process has exited, this cannot be checked and the file is accepted.
static bool is_from_process(const struct stat *file, pid_t pid)
{
    SCOPED_FD dir = procfs_open(pid);
    struct stat process;
    struct buffer text = { 0 };
    bool plausible = true;
    if (dir >= 0 && fstat(dir, &process) == 0 && file_read_at(dir, "stat", 4 * KIB, &text) == 0) {
        const char *field = strrchr(buffer__text(&text), ')');
        for (int i = 0; field && i < STAT_FIELDS_BEFORE_START; i++)
            field = strchr(field + 1, ' ');
        uint64_t started_ns = field ? strtoull(field, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK)) : 0;
        int64_t started_s =
            (int64_t)((clock_read_ns(CLOCK_REALTIME) - clock_read_ns(CLOCK_BOOTTIME) + started_ns) / SECOND);
        plausible = (file->st_uid == process.st_uid || file->st_uid == 0) && file->st_mtime >= started_s - 1;
    }
    buffer__free(&text);
    return plausible;
}

// A line is "START SIZE NAME", with both numbers in hexadecimal.
static void parse_line(char *text, struct lines *into)
{
    char *after_start, *name;
    uint64_t start = strtoull(text, &after_start, 16), size = strtoull(after_start, &name, 16);
    if (!isblank((unsigned char)*after_start) || !isblank((unsigned char)*name) || !size || size > UINT32_MAX ||
        start + size < start)
        return;
    name += strspn(name, " \t");
    size_t length = MIN(strcspn(name, "\r"), MAX_LINE_NAME_BYTES);
    if (!length || into->lines.count >= MAX_LINES)
        return;
    array__push(&into->lines, (struct map_line){ .start = start, .size = size, .name = into->names.size });
    name[length] = 0;
    buffer__append(&into->names, name, length + 1);
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const struct map_line *)left)->start, ((const struct map_line *)right)->start);
}

// Overwritten code is gone entirely, so of two overlapping lines only the later one is kept.
static void drop_overwritten(struct lines *lines)
{
    struct map_line *items = lines->lines.items;
    size_t kept = 0;
    if (lines->lines.count)
        qsort(items, lines->lines.count, sizeof(*items), by_start);
    array__each (line, &lines->lines) {
        bool overlaps = kept && line->start - items[kept - 1].start < items[kept - 1].size;
        if (!overlaps)
            items[kept++] = *line;
        else if (line->name > items[kept - 1].name)
            items[kept - 1] = *line;
    }
    lines->lines.count = kept;
}

static bool has_only_grown(const struct lines *known, const struct file_range *file)
{
    char tail[sizeof(known->tail)];
    size_t size = MIN(known->end, sizeof(tail));
    return file_range__read(file, known->end - size, tail, size) && memcmp(tail, known->tail, size) == 0;
}

static void copy_lines(struct lines *into, const struct lines *from)
{
    array__reserve(&into->lines, from->lines.count);
    memcpy(into->lines.items, from->lines.items, from->lines.count * sizeof(struct map_line));
    into->lines.count = from->lines.count;
    buffer__append(&into->names, from->names.bytes, from->names.size);
}

// If the file is too large, only its end is read, because the newest code is the most likely to run.
static void read_lines(struct perf_map *map, const struct file_range *file, uint64_t inode)
{
    const struct lines *known = &map->known;
    bool is_appended =
        inode == known->inode && file->size - known->begin <= MAX_FILE_BYTES && has_only_grown(known, file);
    uint64_t begin = file->size > MAX_FILE_BYTES ? file->size - MAX_FILE_BYTES / 2 : 0;
    uint64_t from = is_appended ? known->end : begin;
    char *text = file_range__load(&(struct file_range){ .fd = file->fd, .offset = from, .size = file->size - from },
                                  MAX_FILE_BYTES);
    // The last line may be half written.
    char *end = text ? memrchr(text, '\n', file->size - from) : NULL;
    if (end) {
        struct lines *fresh = &map->fresh;
        *fresh = (struct lines){ .inode = inode,
                                 .begin = is_appended ? known->begin : begin,
                                 .end = from + (end + 1 - text) };
        size_t tail_size = MIN(fresh->end, sizeof(fresh->tail));
        file_range__read(file, fresh->end - tail_size, fresh->tail, tail_size);
        if (is_appended && known->lines.count)
            copy_lines(fresh, known);
        for (char *line = text, *line_end; line < end; line = line_end + 1) {
            line_end = rawmemchr(line, '\n');
            *line_end = 0;
            if (is_appended || !begin || line != text)
                parse_line(line, fresh);
        }
        drop_overwritten(fresh);
        map->changed = true;
    }
    free(text);
}

static void read_file(void *argument)
{
    struct perf_map *map = argument;
    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    char path[32];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", map->inner_pid);
    SCOPED_FD fd = file_reopen_regular(file_open_in_root(map->root, path, O_PATH | O_NOFOLLOW, 0));
    struct stat status;
    map->present = fd >= 0 && fstat(fd, &status) == 0 && is_from_process(&status, map->pid);
    // At the peak, both the file's text and the names copied from it are in memory.
    size_t peak = map->present ? 2 * MIN((size_t)status.st_size, MAX_FILE_BYTES) : 0;
    if (!mem_budget__take(map->budget, peak, SHARE_FOR_UNWINDING)) {
        map->lacked_room = true;
    } else if (map->present) {
        read_lines(map, &(struct file_range){ .fd = fd, .size = status.st_size }, status.st_ino);
        mem_budget__release(map->budget, peak);
    }
    map->took_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void finish_read(void *argument)
{
    struct perf_map *map = argument;
    file_close(&map->root);
    if (map->changed) {
        mem_budget__release(map->budget, bytes_of(&map->known));
        free_lines(&map->known);
        map->known = map->fresh;
        if (!mem_budget__take(map->budget, bytes_of(&map->known), SHARE_FOR_NAMES)) {
            free_lines(&map->known);
            map->lacked_room = true;
        }
    }
    if (!map->warned && map->lacked_room) {
        log_warning("pid %d: /tmp/perf-%d.map goes unread, to keep weft within its memory; raise its limit, or record "
                    "fewer processes",
                    map->pid, map->inner_pid);
        map->warned = true;
    }
    if (!map->warned && (map->known.begin || map->known.lines.count >= MAX_LINES)) {
        log_warning("pid %d: /tmp/perf-%d.map is over %s or %s lines, so some of its names are left out", map->pid,
                    map->inner_pid, format_size(MAX_FILE_BYTES).text, format_count(MAX_LINES).text);
        map->warned = true;
    }
    map->worth_waiting = map->present;
    map->reading = map->changed = false;
    map->next_read_ns = clock_now_ns() + MAX(map->present ? PRESENT_INTERVAL_NS : ABSENT_INTERVAL_NS,
                                             READ_INTERVAL_FACTOR * map->took_ns);
    if (map->freed)
        perf_map__free(map);
}

struct perf_map *perf_map__new(struct workers *loaders, struct mem_budget *budget)
{
    struct perf_map map = { .loaders = loaders, .budget = budget, .worth_waiting = true, .root = -1 };
    return mem_copy(&map, sizeof(map));
}

void perf_map__free(struct perf_map *map)
{
    if (!map)
        return;
    map->freed = true;
    if (map->reading)
        return;
    mem_budget__release(map->budget, bytes_of(&map->known));
    free_lines(&map->known);
    free(map);
}

static void refresh(struct perf_map *map, const struct target_view *target)
{
    if (map->reading || clock_now_ns() < map->next_read_ns)
        return;
    if ((map->root = fcntl(target->root, F_DUPFD_CLOEXEC, 0)) < 0)
        return;
    map->pid = target->pid;
    map->inner_pid = target->inner_pid;
    map->reading = workers__submit(map->loaders, read_file, finish_read, map);
    if (!map->reading)
        file_close(&map->root);
}

const char *perf_map__find(struct perf_map *map, const struct target_view *target, uint64_t address, struct span *span)
{
    refresh(map, target);
    size_t before = UPPER_BOUND_BY_START(map->known.lines.items, map->known.lines.count, address);
    if (!before)
        return NULL;
    const struct map_line *line = &map->known.lines.items[before - 1];
    *span = (struct span){ line->start, line->size };
    return span__has(*span, address) ? (const char *)map->known.names.bytes + line->name : NULL;
}

bool perf_map__loading(const struct perf_map *map)
{
    return map->reading && map->worth_waiting;
}
