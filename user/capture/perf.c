#include "capture/perf.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// A seccomp filter can answer with any error. Container runtimes choose EPERM or ENOSYS, by the capabilities.
static int explain_refusal(int cause, const char *name, struct error *error)
{
    // The kernel has this file if it has perf events.
    if (cause == ENOSYS && access("/proc/sys/kernel/perf_event_paranoid", F_OK) != 0)
        return error__set(error, cause, "this kernel has no perf events; they need CONFIG_PERF_EVENTS");
    bool is_filtered = prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER;
    if (cause == ENOSYS && is_filtered)
        return error__set(error, cause,
                          "a seccomp filter answers perf_event_open with ENOSYS; give the container both PERFMON and "
                          "SYS_ADMIN, as the default profiles of CRI-O and Podman require, or a profile that allows "
                          "the call");
    return error__set(error, cause,
                      "the kernel refuses the perf event '%s': %m; weft needs CAP_PERFMON, and CAP_SYS_ADMIN "
                      "where kernel.perf_event_paranoid is above 2%s",
                      name, is_filtered ? ", and its seccomp filter must allow perf_event_open" : "");
}

static int open_event(const struct perf_event_attr *attributes, pid_t pid, int cpu, const char *name,
                      struct error *error)
{
    struct perf_event_attr complete = *attributes;
    complete.size = sizeof(complete);
    complete.disabled = true;
    int fd = (int)syscall(SYS_perf_event_open, &complete, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0)
        return fd;

    if (errno == EACCES || errno == EPERM || errno == ENOSYS)
        return explain_refusal(errno, name, error);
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
