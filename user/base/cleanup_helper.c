#include "base/cleanup_helper.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void detach(const char *name, int fd, int socket)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, name);
    // Keep no BPF program loaded, and no pipe open.
    dup2(fd, 0);
    dup2(socket, 1);
    close_range(2, ~0U, 0);
}

int cleanup_helper__start(struct cleanup_helper *helper, const char *name, cleanup_function *clean, int fd,
                          const void *state, size_t size)
{
    int ends[2];
    *helper = (struct cleanup_helper){ 0 };
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -errno;
    // A fork without an exit signal, so that a wait for the recorded command never sees this child.
    long pid = syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (pid == 0) {
        detach(name, fd, ends[1]);
        while (TEMP_FAILURE_RETRY(read(1, (void *)state, size)) > 0) // into the child's own copy
            continue;
        clean(0, state);
        _exit(0);
    }
    int err = pid < 0 ? -errno : 0;
    close(ends[1]);
    if (err)
        close(ends[0]);
    else
        *helper = (struct cleanup_helper){ (pid_t)pid, ends[0] };
    return err;
}

bool cleanup_helper__update(const struct cleanup_helper *helper, const void *state, size_t size)
{
    return send(helper->socket, state, size, MSG_NOSIGNAL) >= 0;
}

void cleanup_helper__stop(struct cleanup_helper *helper)
{
    if (!helper->pid)
        return;
    kill(helper->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(helper->pid, NULL, __WCLONE));
    close(helper->socket);
    helper->pid = 0;
}
