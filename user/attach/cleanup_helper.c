#include "attach/cleanup_helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

struct cleanup_helper cleanup_helper__start(int dir, void (*clean)(int dir, const void *context), const void *context)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return (struct cleanup_helper){ -1, -1 };
    // Without an exit signal, so that whoever waits for a recorded command never sees this child.
    long pid = syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (pid == 0) {
        setsid();
        prctl(PR_SET_NAME, "weft-cleanup");
        dup2(dir, 0);
        dup2(ends[0], 1);
        close_range(2, ~0U, 0);
        char nothing;
        if (TEMP_FAILURE_RETRY(read(1, &nothing, sizeof(nothing))) == 0)
            clean(0, context);
        _exit(0);
    }
    close(ends[0]);
    return (struct cleanup_helper){ (pid_t)pid, ends[1] };
}

void cleanup_helper__stop(struct cleanup_helper *helper)
{
    if (helper->pid > 0) {
        kill(helper->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(helper->pid, NULL, __WCLONE));
    }
    file_close(&helper->lifeline);
}
