#include "link/janitor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

struct janitor janitor__start(int folder, void (*clean)(int folder, const void *context), const void *context)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return (struct janitor){ -1, -1 };
    // Without an exit signal, so that whoever waits for a recorded command never sees this child.
    long pid = syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (pid == 0) {
        setsid();
        prctl(PR_SET_NAME, "weft-janitor");
        dup2(folder, 0);
        dup2(ends[0], 1);
        close_range(2, ~0U, 0);
        char nothing;
        if (TEMP_FAILURE_RETRY(read(1, &nothing, sizeof(nothing))) == 0)
            clean(0, context);
        _exit(0);
    }
    close(ends[0]);
    return (struct janitor){ (pid_t)pid, ends[1] };
}

void janitor__dismiss(struct janitor *janitor)
{
    if (janitor->pid > 0) {
        kill(janitor->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(janitor->pid, NULL, __WCLONE));
    }
    file_close(&janitor->lifeline);
}
