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

static bool leads_to(int directory, const char *link, const char *path)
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
struct search {
    int proc, root;
    struct mapping mapping;
    uint64_t inode;
    int fd; // the result
    struct stat status;
    char path[];
};

static void locate(void *argument)
{
    struct search *search = argument;
    struct stat *status = &search->status;
    char name[64];
    snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, search->mapping.start, search->mapping.end);
    search->fd = openat(search->proc, name, O_PATH | O_CLOEXEC);
    // Another file may have been mapped at the same address since, so the link is checked.
    if (search->fd >= 0 && fstat(search->fd, status) == 0 &&
        (status->st_ino == search->inode || leads_to(search->proc, name, search->path)))
        return;
    file_close(&search->fd);

    search->fd = text_ends_with(search->path, DELETED) ? -1 : file_open_in_root(search->root, search->path, O_PATH, 0);
    if (search->fd < 0 || fstat(search->fd, status) != 0 || !has_inode(search->fd, status, search->inode) ||
        written_since(status, search->mapping.since_ns))
        file_close(&search->fd);
}

static void reopen(void *argument)
{
    struct search *search = argument;
    int fd = file_reopen_regular(search->fd);
    search->fd = MAX(fd, -1);
}

static void free_search(void *argument)
{
    struct search *search = argument;
    file_close(&search->fd);
    free(search);
}

// Returns NULL if the lookup times out.
static struct search *search_for(const struct mapping_source *source, const struct mapping *mapping, uint64_t inode,
                                 const char *path)
{
    struct search *search = mem_zeroed(1, sizeof(*search) + strlen(path) + 1);
    *search = (struct search){ source->proc, source->root, *mapping, inode, .fd = -1 };
    memcpy(search->path, path, strlen(path) + 1);
    return watchdog_call(source->stalls, locate, free_search, search) ? search : NULL;
}

// Frees the lookup. Returns a readable descriptor for the file, -1 if there is none, or -ETIMEDOUT.
static int open_found(const struct mapping_source *source, struct search *search)
{
    if (!search || !watchdog_call(source->stalls, reopen, free_search, search))
        return -ETIMEDOUT;
    int fd = search->fd;
    free(search);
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
    struct search *search = search_for(source, mapping, inode, path);
    if (search && search->fd >= 0) {
        const struct stat *status = &search->status;
        identity = (struct file_identity){ status->st_ino, status->st_size, nanoseconds(status->st_ctim),
                                           status->st_ctim.tv_nsec ? 0 : status->st_dev };
        mapping->file = mapped_files__find(source->files, identity);
    }
    if (mapping->file) {
        free_search(search);
        return;
    }

    char name[PATH_MAX];
    size_t length = strlen(path) - (text_ends_with(path, DELETED) ? strlen(DELETED) : 0);
    snprintf(name, sizeof(name), "%.*s", (int)length, path);
    int fd = open_found(source, search);
    mapping->file = mapped_files__add(source->files, identity, name, MAX(fd, -1));
    mapping->file->is_deferred = fd == -ETIMEDOUT;
}

bool mapping_source__open_deferred(const struct mapping_source *source, const struct mapping *mapping, uint64_t inode,
                                   const char *path)
{
    int fd = open_found(source, search_for(source, mapping, inode, path));
    mapping->file->fd = MAX(fd, -1);
    return fd != -ETIMEDOUT;
}
