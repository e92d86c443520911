#include "host/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

int procfs_check(struct error *error)
{
    if (procfs_status(AT_FDCWD, "/proc/self/status", "Pid") == (uint64_t)getpid())
        return 0;
    return error__set(error, ENOENT,
                      "/proc is missing or belongs to another PID namespace; mount one of this namespace's "
                      "(unshare --mount-proc does)");
}

int procfs_open(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d", pid);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

void procfs_list(int directory, const char *path, pid_array *numbers)
{
    int fd = openat(directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        file_close(&fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (isdigit((unsigned char)entry->d_name[0]))
            array__push(numbers, (pid_t)strtol(entry->d_name, NULL, 10));
    }
    closedir(listing);
}

uint64_t procfs_status(int directory, const char *path, const char *field)
{
    char label[32];
    snprintf(label, sizeof(label), "\n%s:", field);
    struct buffer status = { 0 };
    const char *line = file_read_at(directory, path, MIB, &status) == 0 ? strstr(buffer__text(&status), label) : NULL;

    uint64_t last = 0;
    for (char *cursor = line ? (char *)line + strlen(label) : "";
         cursor[0] == '\t' && isdigit((unsigned char)cursor[1]);)
        last = strtoull(cursor, &cursor, 10);
    buffer__free(&status);
    return last;
}

bool procfs_is_nested(int process)
{
    struct stat own, its;
    return stat("/proc/self/ns/pid", &own) == 0 && fstatat(process, "ns/pid", &its, 0) == 0 && own.st_ino != its.st_ino;
}

uint64_t procfs_resident(int process)
{
    struct buffer statm = { 0 };
    const char *second = file_read_at(process, "statm", KIB, &statm) == 0 ? strchr(buffer__text(&statm), ' ') : NULL;
    uint64_t pages = second ? strtoull(second, NULL, 10) : 0;
    buffer__free(&statm);
    return pages * getpagesize();
}

static uint64_t kilobytes_after(const char *text, const char *label)
{
    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, 10) * KIB : 0;
}

struct resident_totals procfs_resident_totals(int process)
{
    struct buffer status = { 0 };
    const char *text = file_read_at(process, "status", MIB, &status) == 0 ? buffer__text(&status) : "";
    struct resident_totals totals = { kilobytes_after(text, "\nRssAnon:"), kilobytes_after(text, "\nRssFile:"),
                                      kilobytes_after(text, "\nRssShmem:") };
    buffer__free(&status);
    return totals;
}

int64_t procfs_clock_offset_ns(int process)
{
    struct buffer text = { 0 };
    int64_t offset_ns = 0;
    if (file_read_at(process, "timens_offsets", 4 * KIB, &text) == 0) {
        char *at = strchrnul(buffer__text(&text), ' '); // the first line is the monotonic clock's
        uint64_t seconds = strtoll(at, &at, 10);
        offset_ns = (int64_t)(seconds * SECOND + strtoull(at, NULL, 10));
    }
    buffer__free(&text);
    return offset_ns;
}

int64_t procfs_own_clock_offset_ns(void)
{
    SCOPED_FD self = procfs_open(getpid());
    return procfs_clock_offset_ns(self);
}

// Parses a line such as "7f1c2a000000-7f1c2a1d5000 r-xp 00026000 fe:00 1234 /usr/lib/libc.so.6".
bool procfs_parse_mapping(const char *line, struct maps_line *parsed)
{
    char *cursor;
    parsed->start = strtoull(line, &cursor, 16);
    if (*cursor != '-')
        return false;
    parsed->end = strtoull(cursor + 1, &cursor, 16);
    if (strnlen(cursor, 6) < 6)
        return false;
    parsed->readable = cursor[1] == 'r';
    parsed->executable = cursor[3] == 'x';
    parsed->shared = cursor[4] == 's';
    parsed->offset = strtoull(cursor + 6, &cursor, 16);
    cursor = *cursor ? strchr(cursor + 1, ' ') : NULL;
    if (!cursor)
        return false;
    parsed->inode = strtoull(cursor, &cursor, 10);
    parsed->path = cursor + strspn(cursor, " ");
    return true;
}

bool procfs_runs_own_program(int process)
{
    struct statx own, its;
    return statx(AT_FDCWD, "/proc/self/exe", AT_STATX_DONT_SYNC, STATX_INO, &own) == 0 &&
           statx(process, "exe", AT_STATX_DONT_SYNC, STATX_INO, &its) == 0 && own.stx_ino == its.stx_ino &&
           own.stx_dev_major == its.stx_dev_major && own.stx_dev_minor == its.stx_dev_minor;
}
