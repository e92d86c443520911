// Shows a directory through FUSE: slow_directory DIRECTORY MOUNT_POINT SWITCHES. While the directory SWITCHES has a
// file called getattr, open, read or flush, weft gets no answer to such a request. Everyone else does.
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int directory, switches;

static int is_from_weft(void)
{
    char path[32], name[4] = "";
    snprintf(path, sizeof(path), "/proc/%d/comm", fuse_get_context()->pid);
    int fd = open(path, O_RDONLY);
    int is_weft = read(fd, name, sizeof(name)) > 0 && memcmp(name, "weft", sizeof(name)) == 0;
    close(fd);
    return is_weft;
}

static void hold_back(const char *request)
{
    if (faccessat(switches, request, F_OK, 0) != 0 || !is_from_weft())
        return;
    printf("holding %s\n", request);
    fflush(stdout);
    while (faccessat(switches, request, F_OK, 0) == 0)
        usleep(10000);
}

static int result_of(long value)
{
    return value < 0 ? -errno : (int)value;
}

static int on_getattr(const char *path, struct stat *status, __attribute__((unused)) struct fuse_file_info *file)
{
    hold_back("getattr");
    return result_of(fstatat(directory, path + 1, status, AT_EMPTY_PATH));
}

static int on_open(const char *path, struct fuse_file_info *file)
{
    hold_back("open");
    int fd = result_of(openat(directory, path + 1, file->flags & O_ACCMODE));
    file->fh = fd;
    return fd < 0 ? fd : 0;
}

static int on_read(__attribute__((unused)) const char *path, char *into, size_t size, off_t offset,
                   struct fuse_file_info *file)
{
    hold_back("read");
    return result_of(pread((int)file->fh, into, size, offset));
}

static int on_write(__attribute__((unused)) const char *path, const char *bytes, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
    return result_of(pwrite((int)file->fh, bytes, size, offset));
}

static int on_flush(__attribute__((unused)) const char *path, __attribute__((unused)) struct fuse_file_info *file)
{
    hold_back("flush");
    return 0;
}

static int on_release(__attribute__((unused)) const char *path, struct fuse_file_info *file)
{
    return result_of(close((int)file->fh));
}

static void *on_init(struct fuse_conn_info *connection, struct fuse_config *settings)
{
    connection->max_readahead = 0; // or running a program would bring its symbols into the page cache too
    settings->use_ino = settings->kernel_cache = 1;
    settings->attr_timeout = 0;
    settings->entry_timeout = 3600;
    puts("ready");
    fflush(stdout);
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = { .init = on_init,
                                                       .getattr = on_getattr,
                                                       .open = on_open,
                                                       .read = on_read,
                                                       .write = on_write,
                                                       .flush = on_flush,
                                                       .release = on_release };
    if (argc != 4 || (directory = open(argv[1], O_PATH)) < 0 || (switches = open(argv[3], O_PATH)) < 0)
        return 2;
    char *words[] = { argv[0], "-f", "-o", "max_threads=100", argv[2], NULL };
    return fuse_main(5, words, &operations, NULL);
}
