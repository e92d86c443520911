#include "capture/features.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/mount.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/bpf_support.h"
#include "capture/perf.h"
#include "host/procfs.h"

#define KPROBE_SOURCE "/sys/bus/event_source/devices/kprobe"
#define VERSION(major, minor, patch) ((major) * 1000000L + (minor) * 1000L + (patch))

__attribute__((format(printf, 2, 0))) static int forward_libbpf(enum libbpf_print_level level, const char *format,
                                                                va_list arguments)
{
    // Printed without going through the log, because the verifier's output is long and has many lines.
    return level == LIBBPF_WARN && log_enabled(LOG_LEVEL_DEBUG) ? vfprintf(stderr, format, arguments) : 0;
}

// By default libbpf prints a warning for every feature that a probe finds missing.
__attribute__((constructor)) static void set_libbpf_logger(void)
{
    libbpf_set_print(forward_libbpf);
}

static int check_privilege(struct error *error)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct data[2] = { 0 };
    syscall(SYS_capget, &header, data);
    uint64_t held = data[0].effective | (uint64_t)data[1].effective << 32;
    uint64_t both = 1ULL << CAP_BPF | 1ULL << CAP_PERFMON;
    if (held >> CAP_SYS_ADMIN & 1 || (held & both) == both)
        return 0;
    return error__set(error, EPERM,
                      "sampling needs root, or CAP_BPF and CAP_PERFMON; run it with sudo "
                      "(on your own JVM, '-F 0' with --alloc, --live or --lock works without)");
}

static int check_btf(struct error *error)
{
    if (access(KERNEL_BTF_PATH, R_OK) == 0)
        return 0;
    return error__set(error, errno,
                      "/sys/kernel/btf/vmlinux: %m; weft needs the kernel's BTF: mount /sys, or boot a kernel built "
                      "with CONFIG_DEBUG_INFO_BTF");
}

static long version_part(const char *text, char **rest)
{
    unsigned long part = strtoul(text, rest, 10);
    return part < 999 ? (long)part : 999;
}

static long parse_version(const char *text)
{
    char *cursor;
    long major = version_part(text, &cursor);
    long minor = *cursor == '.' ? version_part(cursor + 1, &cursor) : 0;
    long patch = *cursor == '.' ? version_part(cursor + 1, &cursor) : 0;
    return VERSION(major, minor, patch);
}

// From Linux 5.19, copy_from_user_nofault can take a spinlock in the hardened usercopy check, and deadlocks if it has
// interrupted that lock's holder. Commit d319f344561d ("mm: Fix copy_from_user_nofault().") fixed that, and is in
// 6.1.36 and 6.3.10.
//
// Probing for the bug would risk the hang, so this is the one check that goes by version. Debian and Ubuntu leave the
// upstream patch level out of `uname -r`, so it is read from their other version strings.
bool kernel_can_hang(const char *release, const char *build, const char *signature)
{
    const char *debian = strstr(build, "Debian "), *ubuntu = strrchr(signature, ' ');
    long version = parse_version(ubuntu ? ubuntu + 1 : debian ? debian + strlen("Debian ") : release);
    return (version >= VERSION(5, 19, 0) && version < VERSION(6, 1, 36)) ||
           (version >= VERSION(6, 2, 0) && version < VERSION(6, 3, 10));
}

static int check_safe_kernel(struct error *error)
{
    struct utsname system;
    struct buffer signature = { 0 };
    uname(&system);
    file_read_at(AT_FDCWD, "/proc/version_signature", KIB, &signature);
    bool hazard = kernel_can_hang(system.release, system.version, buffer__text(&signature));
    buffer__free(&signature);
    if (!hazard)
        return 0;
    return error__set(error, ENOTSUP,
                      "kernel %s can hang when BPF reads user memory from an interrupt; upgrade to 6.1.36, 6.3.10 or "
                      "later, or pass --any-kernel if yours has the fix",
                      system.release);
}

struct helper {
    enum bpf_func_id id;
    const char *name;
};

static int check_helper(struct helper helper, struct error *error)
{
    int found = libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, helper.id, NULL);
    if (found == 1)
        return 0;
    return error__set(error, ENOTSUP, "this kernel lacks the BPF helper %s; sampling needs Linux 5.10 or later",
                      helper.name);
}

static int check_bpf(struct error *error)
{
    static const struct helper helpers[] = {
        { BPF_FUNC_ringbuf_reserve, "bpf_ringbuf_reserve" },
        { BPF_FUNC_probe_read_kernel, "bpf_probe_read_kernel (or lockdown forbids it)" },
    };
    if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_PERF_EVENT, NULL) != 1)
        return error__set(error, EPERM,
                          "the kernel refuses BPF programs; run weft as the host's own root, outside user namespaces "
                          "and seccomp filters, on a kernel with CONFIG_BPF_EVENTS");
    int err = 0;
    for (size_t i = 0; i < COUNT_OF(helpers) && !err; i++)
        err = check_helper(helpers[i], error);
    return err;
}

static int check_event(uint32_t type, uint64_t config, const char *name, struct error *error)
{
    struct perf_event_attr attributes = { .type = type, .config = config, .sample_period = 1 << 30 };
    SCOPED_FD fd = perf_open(&attributes, sched_getcpu(), name, error);
    return fd < 0 ? fd : 0;
}

static int check_perf(struct error *error)
{
    return check_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, "cpu-clock", error);
}

static int check_counters(struct error *error)
{
    return check_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, "cycles", error);
}

static int check_other_events(struct error *error)
{
    if (kernel_has_task_helpers())
        return 0;
    return error__set(error, ENOTSUP,
                      "this kernel's BPF can sample only the CPU; --offcpu, --wall, --safepoints, --nativemem and -e "
                      "need Linux 5.15 or later");
}

static int check_waits(struct error *error)
{
    int err = check_other_events(error);
    if (!err && kernel_resume_hook() == RESUME_BY_KPROBE && access(KPROBE_SOURCE, F_OK) != 0)
        return error__set(error, ENOTSUP,
                          "this kernel has no sched_exit_tp tracepoint, no fentry and no kprobes; --offcpu and --wall "
                          "need Linux 6.15, CONFIG_FUNCTION_TRACER or CONFIG_KPROBE_EVENTS");
    return err;
}

int tracefs_open(struct error *error)
{
    if (access("/sys/kernel/tracing/events", R_OK) == 0) {
        int mounted = open("/sys/kernel/tracing", O_PATH | O_CLOEXEC);
        return mounted >= 0 ? mounted : error__set(error, errno, "/sys/kernel/tracing: %m");
    }
    SCOPED_FD system = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    int root = system < 0 || syscall(SYS_fsconfig, system, FSCONFIG_CMD_CREATE, NULL, NULL, 0) != 0
                   ? -1
                   : (int)syscall(SYS_fsmount, system, FSMOUNT_CLOEXEC, 0);
    if (root >= 0)
        return root;
    return error__set(error, errno,
                      "tracefs cannot be opened: %m; tracepoints need it mounted at /sys/kernel/tracing, or "
                      "CAP_SYS_ADMIN and a kernel with CONFIG_FTRACE");
}

static int check_tracepoints(struct error *error)
{
    SCOPED_FD root = tracefs_open(error);
    return root < 0 ? root : 0;
}

static int check_uprobes(struct error *error)
{
    if (access("/sys/bus/event_source/devices/uprobe", F_OK) == 0)
        return 0;
    return error__set(error, ENOTSUP, "this kernel has no uprobes; they need CONFIG_UPROBE_EVENTS");
}

static int check_kprobes(struct error *error)
{
    if (access(KPROBE_SOURCE, F_OK) == 0)
        return 0;
    return error__set(error, ENOTSUP,
                      "this kernel has no kprobes (CONFIG_KPROBE_EVENTS); a tracepoint may serve instead");
}

static const struct {
    const char *name;
    int (*check)(struct error *error);
} features[FEATURE_COUNT] = {
    [FEATURE_PROC] = { "/proc", procfs_check },
    [FEATURE_PRIVILEGE] = { "privilege", check_privilege },
    [FEATURE_BTF] = { "kernel BTF", check_btf },
    [FEATURE_SAFE_KERNEL] = { "safe reads from interrupts", check_safe_kernel },
    [FEATURE_BPF] = { "BPF", check_bpf },
    [FEATURE_PERF] = { "perf events", check_perf },
    [FEATURE_OTHER_EVENTS] = { "events other than CPU", check_other_events },
    [FEATURE_WAITS] = { "off-CPU and wall clock", check_waits },
    [FEATURE_COUNTERS] = { "hardware counters", check_counters },
    [FEATURE_TRACEPOINTS] = { "tracepoints", check_tracepoints },
    [FEATURE_UPROBES] = { "uprobes", check_uprobes },
    [FEATURE_KPROBES] = { "kprobes", check_kprobes },
};

const char *feature__name(enum feature feature)
{
    return features[feature].name;
}

int feature__check(enum feature feature, struct error *error)
{
    return features[feature].check(error);
}
