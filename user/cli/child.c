#include "cli/child.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "attach/launch.h"
#include "base/file.h"
#include "base/sudo.h"

struct child {
    const char *program;
    struct launch *launch;
    pid_t pid;
    int channel; // a socket: one byte releases the child, which sends back an errno if its exec fails
    bool reaped;
    int status;
};

static int become_user(void)
{
    uid_t user;
    gid_t group;
    if (!sudo_find_user(&user, &group))
        return 0;
    const struct passwd *account = getpwuid(user);
    if ((account ? initgroups(account->pw_name, group) : setgroups(0, NULL)) != 0 || setgid(group) != 0 ||
        setuid(user) != 0)
        return -errno;
    if (account) {
        setenv("HOME", account->pw_dir, true);
        setenv("USER", account->pw_name, true);
        setenv("LOGNAME", account->pw_name, true);
    }
    return 0;
}

static _Noreturn void run(const struct child *child, int channel)
{
    char go;
    if (TEMP_FAILURE_RETRY(read(channel, &go, sizeof(go))) != sizeof(go))
        _exit(1);
    int err = become_user();
    if (!err)
        err = launch__exec(child->launch);
    file_write_all(channel, &err, sizeof(err));
    _exit(127);
}

int child__new(char *const *command, const struct agent_request *agent, bool keep_stdout, struct child **result,
               struct error *error)
{
    struct child *child = mem_new(struct child);
    *child = (struct child){ .program = command[0], .channel = -1 };

    int ends[2] = { -1, -1 };
    int err = launch__new(command, agent, become_user, &child->launch, error);
    if (!err && (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 || (child->pid = fork()) < 0))
        err = error__set(error, errno, "cannot start '%s': %m", command[0]);
    if (!err && child->pid == 0) {
        close(ends[0]);
        if (keep_stdout)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        run(child, ends[1]);
    }
    child->channel = ends[0];
    file_close(&ends[1]);
    if (err) {
        child__free(child);
        return err;
    }
    *result = child;
    return 0;
}

void child__free(struct child *child)
{
    if (!child)
        return;
    bool held_back = child->channel >= 0 && child->pid > 0;
    file_close(&child->channel);
    if (held_back)
        waitpid(child->pid, NULL, 0);
    launch__free(child->launch);
    free(child);
}

pid_t child__pid(const struct child *child)
{
    return child->pid;
}

int child__release(struct child *child, struct error *error)
{
    int err = 0;
    send(child->channel, "", 1, MSG_NOSIGNAL);
    if (TEMP_FAILURE_RETRY(read(child->channel, &err, sizeof(err))) != sizeof(err)) {
        file_close(&child->channel);
        return 0;
    }
    return error__set(error, -err, "cannot run '%s': %m; %s", child->program,
                      err == -ENOENT ? "check its name, and PATH, which sudo resets; a running process is named with -p"
                                     : "check that it is a program that this user may run");
}

bool child__exited(struct child *child, int *status)
{
    int raw;
    if (!child->reaped && waitpid(child->pid, &raw, WNOHANG) == child->pid) {
        child->reaped = true;
        child->status = WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw);
    }
    *status = child->status;
    return child->reaped;
}

void child__signal(const struct child *child, int number)
{
    if (!child->reaped)
        kill(child->pid, number);
}
