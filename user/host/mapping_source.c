#include "host/mapping_source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define DELETED " (deleted)"

static uint64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

// Memory that the kernel gives a path, though no file is behind it.
static bool is_anonymous(const char *path)
{
    return path[0] != '/' || text_starts_with(path, "//anon") || text_starts_with(path, "/dev/zero") ||
           text_starts_with(path, "/anon_hugepage") || text_starts_with(path, "/SYSV");
}

static bool has_inode(int fd, const struct stat *status, uint64_t inode)
{
    // For a mapping, an overlay can report the inode of the layer beneath.
    struct statfs system;
    return status->st_ino == inode || (fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC);
}

static bool leads_to(int directory, const char *link, const char *path)
{
    char found[PATH_MAX];
    ssize_t length = readlinkat(directory, link, found, sizeof(found));
    return length >= (ssize_t)strlen(path) && memcmp(found, path, strlen(path)) == 0;
}

// A deleted file's inode number is given out again at once.
static bool written_since(const struct stat *status, uint64_t since_ns)
{
    uint64_t then = since_ns + clock_epoch_offset_ns();
    return since_ns && nanoseconds(status->st_mtim) > then && nanoseconds(status->st_ctim) > then;
}

static int locate(const struct mapping_source *source, const struct mapping *mapping, uint64_t inode, const char *path,
                  struct stat *status)
{
    char name[64];
    snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    int fd = openat(source->proc, name, O_PATH | O_CLOEXEC);
    // Another file may have been mapped at the same place since.
    if (fd >= 0 && fstat(fd, status) == 0 && (status->st_ino == inode || leads_to(source->proc, name, path)))
        return fd;
    file_close(&fd);

    fd = text_ends_with(path, DELETED) ? -1 : file_open_in_root(source->root, path, O_PATH, 0);
    if (fd >= 0 && fstat(fd, status) == 0 && has_inode(fd, status, inode) && !written_since(status, mapping->since_ns))
        return fd;
    file_close(&fd);
    return -1;
}

void mapping_source__complete(const struct mapping_source *source, struct mapping *mapping, uint64_t inode,
                              const char *path)
{
    mapping->file = NULL;
    mapping->kind = strcmp(path, "[vdso]") == 0 ? MAPPING_VDSO : is_anonymous(path) ? MAPPING_ANONYMOUS : MAPPING_FILE;
    if (mapping->kind != MAPPING_FILE)
        return;

    struct stat status;
    struct file_identity identity = { 0 };
    int fd = locate(source, mapping, inode, path, &status);
    if (fd >= 0) {
        identity = (struct file_identity){ status.st_ino, status.st_size, nanoseconds(status.st_ctim),
                                           status.st_ctim.tv_nsec ? 0 : status.st_dev };
        mapping->file = mapped_files__find(source->files, identity);
    }
    if (mapping->file) {
        file_close(&fd);
        return;
    }

    char name[PATH_MAX];
    size_t length = strlen(path) - (text_ends_with(path, DELETED) ? strlen(DELETED) : 0);
    snprintf(name, sizeof(name), "%.*s", (int)length, path);
    fd = file_reopen_regular(fd);
    mapping->file = mapped_files__add(source->files, identity, name, fd < 0 ? -1 : fd);
}
