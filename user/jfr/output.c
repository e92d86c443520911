#include "jfr/output.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/sudo.h"

static const char *remedy(int code)
{
    switch (code) {
    case ENOENT:
        return "create its folder, or choose another path with -o";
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

int output__fail(const struct output *output, int status, struct error *error)
{
    return error__set(error, -status, "cannot write %s: %m; %s", output->name, remedy(-status));
}

// As /dev/stdout is. Opening that anew would lose its place in a file that the shell appends to.
static bool is_standard_output(const char *path)
{
    struct stat named, standard;
    return strcmp(path, "-") == 0 || (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
                                      named.st_dev == standard.st_dev && named.st_ino == standard.st_ino);
}

// In a folder such as /tmp, fs.protected_regular keeps root out of other users' files, and so out of what an earlier
// `sudo weft` has handed over.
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

static void open_named(struct output *output, const char *path)
{
    int flags = O_WRONLY | O_CLOEXEC | O_NOCTTY;
    output->fd = open(path, flags | O_CREAT | O_EXCL, 0600);
    output->is_unused = output->fd >= 0;
    if (output->fd < 0 && errno == EEXIST && (output->fd = open(path, flags | O_CREAT, 0600)) < 0 && errno == EACCES)
        output->fd = open_handed_over(path, flags);
}

static int claim_file(struct output *output, const struct stat *status, struct error *error)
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

int output__open(struct output *output, const char *path, struct error *error)
{
    bool is_stdout = is_standard_output(path);
    *output = (struct output){ .name = mem_string(is_stdout ? "standard output" : path) };
    if (is_stdout)
        output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    else
        open_named(output, path);

    struct stat status = { 0 };
    int failure = output->fd < 0 || fstat(output->fd, &status) != 0 ? output__fail(output, -errno, error) : 0;
    output->is_file = !is_stdout && S_ISREG(status.st_mode);
    if (output->is_file)
        failure = claim_file(output, &status, error);
    if (failure)
        output__close(output, &(struct error){ 0 });
    return failure;
}

int output__begin(struct output *output, struct error *error)
{
    output->is_unused = false;
    if (output->is_file && fchmod(output->fd, 0600) != 0)
        log_warning("%s cannot be made private: %m", output->name);
    return output->is_file && ftruncate(output->fd, 0) != 0 ? output__fail(output, -errno, error) : 0;
}

int output__close(struct output *output, struct error *error)
{
    if (output->is_unused)
        unlink(output->name);
    int status = output->fd >= 0 && close(output->fd) != 0 ? output__fail(output, -errno, error) : 0;
    free(output->name);
    *output = (struct output){ .fd = -1 };
    return status;
}
