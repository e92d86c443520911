#include "capture/perf.h"

#include <sys/syscall.h>
#include <unistd.h>

static int open_event(const struct perf_event_attr *attributes, pid_t pid, int cpu, const char *name,
                      struct error *error)
{
    struct perf_event_attr complete = *attributes;
    complete.size = sizeof(complete);
    complete.disabled = true;
    int fd = (int)syscall(SYS_perf_event_open, &complete, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0)
        return fd;

    if (errno == EACCES || errno == EPERM)
        return error__set(error, errno,
                          "the kernel refuses the perf event '%s': %m; weft needs CAP_PERFMON, and CAP_SYS_ADMIN "
                          "where kernel.perf_event_paranoid is above 2",
                          name);
    if (errno == EMFILE)
        return error__set(error, errno, "cannot open the perf event '%s': %m; raise the limit with ulimit -n", name);
    if (attributes->type != PERF_TYPE_SOFTWARE && attributes->type != PERF_TYPE_TRACEPOINT && errno != ENODEV)
        return error__set(error, errno,
                          "this machine has no hardware counter that can sample '%s', as is usual in a virtual "
                          "machine; CPU sampling (-F) needs none",
                          name);
    return error__set(error, errno, "cannot open the perf event '%s' on CPU %d: %m; see 'weft doctor'", name, cpu);
}

int perf_open(const struct perf_event_attr *attributes, int cpu, const char *name, struct error *error)
{
    return open_event(attributes, -1, cpu, name, error);
}

int perf_enable_switch_hooks(struct error *error)
{
    const struct perf_event_attr dummy = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY };
    return open_event(&dummy, getpid(), -1, "dummy", error);
}
