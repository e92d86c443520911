#include "jfr/output.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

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

int output__open(struct output *output, const char *path, struct error *error)
{
    bool is_stdout = strcmp(path, "-") == 0;
    *output = (struct output){ .name = mem_string(is_stdout ? "standard output" : path) };
    if (is_stdout) {
        output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    } else {
        int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
        output->fd = open(path, flags | O_EXCL, 0600);
        output->is_unused = output->fd >= 0;
        if (output->fd < 0 && errno == EEXIST)
            output->fd = open(path, flags, 0600);
    }

    struct stat status;
    if (output->fd < 0 || fstat(output->fd, &status) != 0) {
        int result = output__fail(output, -errno, error);
        output__close(output, &(struct error){ 0 });
        return result;
    }
    output->is_file = !is_stdout && S_ISREG(status.st_mode);
    if (output->is_file && flock(output->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        output->is_unused = false;
        output__close(output, &(struct error){ 0 });
        return error__set(error, EBUSY, "another weft is writing %s; choose another path with -o", path);
    }
    if (output->is_unused)
        sudo_hand_over(output->fd);
    return 0;
}

int output__begin(struct output *output, struct error *error)
{
    output->is_unused = false;
    if (output->is_file && fchmod(output->fd, 0600) != 0)
        log_debug("%s keeps its permissions: %m", output->name);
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
