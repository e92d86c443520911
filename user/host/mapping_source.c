#include "host/mapping_source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/param.h>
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

// Some anonymous memory has a path in the kernel's reports, though no file is behind it.
static bool is_anonymous(const char *path)
{
    return path[0] != '/' || text_starts_with(path, "//anon") || text_starts_with(path, "/dev/zero") ||
           text_starts_with(path, "/anon_hugepage") || text_starts_with(path, "/SYSV");
}

static bool has_inode(int fd, const struct stat *status, uint64_t inode)
{
    // On overlayfs the kernel can report a mapping with the inode of the underlying layer, so any inode is accepted.
    struct statfs system;
    return status->st_ino == inode || (fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC);
}

static bool link_points_to(int directory, const char *link, const char *path)
{
    char found[PATH_MAX];
    ssize_t length = readlinkat(directory, link, found, sizeof(found));
    return length >= (ssize_t)strlen(path) && memcmp(found, path, strlen(path)) == 0;
}

// Detects a file that was replaced after it was mapped. The inode number cannot, as it is reused at once.
static bool written_since(const struct stat *status, uint64_t since_ns)
{
    uint64_t then = since_ns + clock_epoch_offset_ns();
    return since_ns && nanoseconds(status->st_mtim) > then && nanoseconds(status->st_ctim) > then;
}

// The lookup of one file. The watchdog may abandon it, so it has its own copies of its inputs.
struct lookup {
    int proc, root;
    struct mapping mapping;
    uint64_t inode;
    int fd; // the result
    struct stat status;
    char path[];
};

static void locate(void *argument)
{
    struct lookup *lookup = argument;
    struct stat *status = &lookup->status;
    char name[64];
    snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, lookup->mapping.start, lookup->mapping.end);
    lookup->fd = openat(lookup->proc, name, O_PATH | O_CLOEXEC);
    // Another file may have been mapped at the same address since, so the link is checked.
    if (lookup->fd >= 0 && fstat(lookup->fd, status) == 0 &&
        (status->st_ino == lookup->inode || link_points_to(lookup->proc, name, lookup->path)))
        return;
    file_close(&lookup->fd);

    lookup->fd = text_ends_with(lookup->path, DELETED) ? -1 : file_open_in_root(lookup->root, lookup->path, O_PATH, 0);
    if (lookup->fd < 0 || fstat(lookup->fd, status) != 0 || !has_inode(lookup->fd, status, lookup->inode) ||
        written_since(status, lookup->mapping.since_ns))
        file_close(&lookup->fd);
}

static void reopen(void *argument)
{
    struct lookup *lookup = argument;
    int fd = file_reopen_regular(lookup->fd);
    lookup->fd = MAX(fd, -1);
}

static void free_lookup(void *argument)
{
    struct lookup *lookup = argument;
    file_close(&lookup->fd);
    free(lookup);
}

// Returns NULL if the lookup times out.
static struct lookup *look_up_file(const struct mapping_source *source, const struct mapping *mapping, uint64_t inode,
                                   const char *path)
{
    struct lookup *lookup = mem_zeroed(1, sizeof(*lookup) + strlen(path) + 1);
    *lookup = (struct lookup){ source->proc, source->root, *mapping, inode, .fd = -1 };
    memcpy(lookup->path, path, strlen(path) + 1);
    return watchdog_call(source->stalls, locate, free_lookup, lookup) ? lookup : NULL;
}

// Frees the lookup. Returns a readable descriptor for the file, -1 if there is none, or -ETIMEDOUT.
static int open_found(const struct mapping_source *source, struct lookup *lookup)
{
    if (!lookup || !watchdog_call(source->stalls, reopen, free_lookup, lookup))
        return -ETIMEDOUT;
    int fd = lookup->fd;
    free(lookup);
    return fd;
}

void mapping_source__complete(const struct mapping_source *source, struct mapping *mapping, uint64_t inode,
                              const char *path)
{
    mapping->file = NULL;
    mapping->kind = strcmp(path, "[vdso]") == 0 ? MAPPING_VDSO : is_anonymous(path) ? MAPPING_ANONYMOUS : MAPPING_FILE;
    if (mapping->kind != MAPPING_FILE)
        return;

    struct file_identity identity = { 0 };
    struct lookup *lookup = look_up_file(source, mapping, inode, path);
    if (lookup && lookup->fd >= 0) {
        const struct stat *status = &lookup->status;
        identity = (struct file_identity){ status->st_ino, status->st_size, nanoseconds(status->st_ctim),
                                           status->st_ctim.tv_nsec ? 0 : status->st_dev };
        mapping->file = mapped_files__find(source->files, identity);
    }
    if (mapping->file) {
        free_lookup(lookup);
        return;
    }

    char name[PATH_MAX];
    size_t length = strlen(path) - (text_ends_with(path, DELETED) ? strlen(DELETED) : 0);
    snprintf(name, sizeof(name), "%.*s", (int)length, path);
    int fd = open_found(source, lookup);
    mapping->file = mapped_files__add(source->files, identity, name, MAX(fd, -1));
    mapping->file->is_deferred = fd == -ETIMEDOUT;
}

bool mapping_source__open_deferred(const struct mapping_source *source, const struct mapping *mapping, uint64_t inode,
                                   const char *path)
{
    int fd = open_found(source, look_up_file(source, mapping, inode, path));
    mapping->file->fd = MAX(fd, -1);
    return fd != -ETIMEDOUT;
}
