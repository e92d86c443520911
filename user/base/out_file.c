#include "base/out_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/sudo.h"

static const char *remedy(int code)
{
    switch (code) {
    case ENOENT:
        return "create its directory, or choose another path with -o";
    case EISDIR:
        return "give -o the name of a file";
    case ENOSPC:
    case EDQUOT:
        return "free some space, or choose another disk with -o";
    case EFBIG:
        return "raise the limit on file size (ulimit -f), or record less";
    case EPIPE:
        return "the program that was reading has ended";
    default:
        return "choose another path with -o";
    }
}

int out_file__fail(const struct out_file *output, int err, struct error *error)
{
    return error__set(error, -err, "cannot write %s: %m; %s", output->name, remedy(-err));
}

// Also true for a path such as /dev/stdout. Opening that again would lose the offset in a file that the shell appends
// to.
static bool is_standard_output(const char *path)
{
    struct stat named, standard;
    return strcmp(path, "-") == 0 || (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
                                      named.st_dev == standard.st_dev && named.st_ino == standard.st_ino);
}

// In a directory such as /tmp, fs.protected_regular denies even root an O_CREAT open of another user's file. That
// includes a file which an earlier `sudo weft` gave to the sudo user, so such a file is opened without O_CREAT.
static int open_handed_over(const char *path, int flags)
{
    uid_t user;
    gid_t group;
    struct stat status;
    int fd = sudo_find_user(&user, &group) ? open(path, flags | O_NOFOLLOW | O_NONBLOCK) : -1;
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == user)
        return fd;
    file_close(&fd);
    errno = EACCES;
    return -1;
}

static void open_named(struct out_file *output, const char *path)
{
    int flags = O_WRONLY | O_CLOEXEC | O_NOCTTY;
    output->fd = open(path, flags | O_CREAT | O_EXCL, 0600);
    output->is_unused = output->fd >= 0;
    if (output->fd < 0 && errno == EEXIST && (output->fd = open(path, flags | O_CREAT, 0600)) < 0 && errno == EACCES)
        output->fd = open_handed_over(path, flags);
}

static int claim_file(struct out_file *output, const struct stat *status, struct error *error)
{
    if (flock(output->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        output->is_unused = false;
        return error__set(error, EBUSY, "another weft is writing %s; choose another path with -o", output->name);
    }
    if (output->is_unused)
        sudo_hand_over(output->fd);
    else if (geteuid() != 0 && geteuid() != status->st_uid)
        return error__set(error, EPERM,
                          "%s is another user's, so it cannot be made private; choose another path with -o",
                          output->name);
    return 0;
}

static char *dir_of(const char *real_path)
{
    return mem_format("%.*s/", (int)(strrchr(real_path, '/') - real_path), real_path);
}

// Opens an O_TMPFILE in the old file's directory. Returns -1 if a rename would fail or would change more than the
// content: the old file has other hard links, is a mount point, or has an owner that weft cannot set.
static int open_replacement(int old_fd, const char *real_path)
{
    struct statx old;
    if (!real_path || statx(old_fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &old) != 0 || old.stx_nlink != 1 ||
        old.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return -1;
    char *dir = dir_of(real_path);
    int fd = open(dir, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    free(dir);
    if (fd >= 0 && (fchown(fd, old.stx_uid, old.stx_gid) != 0 || flock(fd, LOCK_EX) != 0))
        file_close(&fd);
    return fd;
}

static int open_temp(struct out_file *output, struct error *error)
{
    output->old_fd = output->fd;
    output->real_path = realpath(file_path_of(output->old_fd).text, NULL);
    if ((output->fd = open_replacement(output->old_fd, output->real_path)) >= 0)
        return 0;
    free(output->real_path);
    output->real_path = NULL;
    output->fd = memfd_create("weft-temp", MFD_CLOEXEC);
    return output->fd < 0 ? out_file__fail(output, -errno, error) : 0;
}

static void make_private(const struct out_file *output, int fd)
{
    if (fchmod(fd, 0600) != 0)
        log_warning("%s cannot be made private: %m", output->name);
}

int out_file__open(struct out_file *output, const char *path, struct error *error)
{
    bool is_stdout = is_standard_output(path);
    *output = (struct out_file){ .old_fd = -1, .name = mem_string(is_stdout ? "standard output" : path) };
    if (is_stdout)
        output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    else
        open_named(output, path);

    struct stat status = { 0 };
    int err = output->fd < 0 || fstat(output->fd, &status) != 0 ? out_file__fail(output, -errno, error) : 0;
    output->is_file = !is_stdout && S_ISREG(status.st_mode);
    if (output->is_file)
        err = claim_file(output, &status, error);
    if (output->is_file && !err && status.st_size)
        err = open_temp(output, error);
    else if (output->is_file && !err)
        make_private(output, output->fd);
    if (err) {
        output->is_file = false; // so that closing leaves its content alone
        out_file__close(output, &(struct error){ 0 });
    }
    return err;
}

static int rename_temp(const struct out_file *output)
{
    struct stat temp;
    if (fdatasync(output->fd) != 0 || fstat(output->fd, &temp) != 0)
        return -errno;
    char *dir = dir_of(output->real_path), *path = mem_format("%s.weft-%ju", dir, (uintmax_t)temp.st_ino);
    int err = linkat(AT_FDCWD, file_path_of(output->fd).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0 ? 0 : -errno;
    if (err == 0 && rename(path, output->real_path) != 0) {
        err = -errno;
        unlink(path);
    }
    free(path);
    free(dir);
    return err;
}

static int copy_range(int from, int to, off_t start, off_t end)
{
    if (lseek(to, start, SEEK_SET) < 0)
        return -errno;
    while (start < end) {
        ssize_t count = TEMP_FAILURE_RETRY(sendfile(to, from, &start, end - start));
        if (count <= 0)
            return count < 0 ? -errno : -EIO;
    }
    return 0;
}

// Copies the new content over the old. The part beyond the old size goes first: only that part can run out of space,
// and it can be undone.
static int overwrite_old(const struct out_file *output)
{
    struct stat temp, old;
    if (fstat(output->fd, &temp) != 0 || fstat(output->old_fd, &old) != 0)
        return -errno;
    make_private(output, output->old_fd);
    int err = copy_range(output->fd, output->old_fd, old.st_size, temp.st_size);
    if (err == 0 && fdatasync(output->old_fd) != 0)
        err = -errno;
    if (err == 0)
        err = copy_range(output->fd, output->old_fd, 0, MIN(old.st_size, temp.st_size));
    if (ftruncate(output->old_fd, err == 0 ? temp.st_size : old.st_size) != 0 && err == 0)
        err = -errno;
    return err == 0 && dup3(output->old_fd, output->fd, O_CLOEXEC) < 0 ? -errno : err;
}

int out_file__commit(struct out_file *output, struct error *error)
{
    int err = output->old_fd < 0 ? 0 : output->real_path ? rename_temp(output) : overwrite_old(output);
    if (err < 0)
        return out_file__fail(output, err, error);
    file_close(&output->old_fd);
    output->is_committed = true;
    output->is_unused = false;
    return 0;
}

int out_file__final_fd(const struct out_file *output)
{
    return output->old_fd >= 0 && !output->real_path ? output->old_fd : output->fd;
}

int out_file__close(struct out_file *output, struct error *error)
{
    if (output->is_unused)
        unlink(output->name);
    else if (output->is_file && !output->is_committed &&
             ftruncate(output->fd, 0) != 0) // a temporary file, or it was empty
        log_debug("%s cannot be emptied: %m", output->name);
    int err = output->fd >= 0 && close(output->fd) != 0 ? out_file__fail(output, -errno, error) : 0;
    file_close(&output->old_fd);
    free(output->real_path);
    free(output->name);
    *output = (struct out_file)OUT_FILE_CLOSED;
    return err;
}
