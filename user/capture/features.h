// What this host lets weft do. Each check tries the thing, changes nothing, and says what to do about a "no".
#pragma once

#include "base/error.h"

struct bpf_program;

enum feature {
    // CPU sampling needs these.
    FEATURE_PROC,
    FEATURE_PRIVILEGE,
    FEATURE_BTF,
    FEATURE_SAFE_KERNEL,
    FEATURE_BPF,
    FEATURE_PERF,
    // Each of the rest serves one kind of event.
    FEATURE_WAITS,
    FEATURE_COUNTERS,
    FEATURE_TRACEPOINTS,
    FEATURE_UPROBES,
    FEATURE_KPROBES,
    FEATURE_COUNT,
};

// "off-CPU and wall clock"
const char *feature__name(enum feature feature);
// 0 if it works. Those after FEATURE_SAFE_KERNEL cannot be told without FEATURE_PRIVILEGE.
int feature__check(enum feature feature, struct error *error);

// The best way that the kernel has of telling that a thread resumes.
enum resume_hook { RESUME_BY_TRACEPOINT, RESUME_BY_FENTRY, RESUME_BY_KPROBE };
enum resume_hook kernel_resume_hook(void);
// NULL, with errno set, if it fails.
struct bpf_link *resume_kprobe_attach(const struct bpf_program *program);

// Whether reading user memory from an interrupt can hang the kernel. Takes `uname -r`, `uname -v`, and the contents
// of /proc/version_signature or "".
bool kernel_can_hang(const char *release, const char *build, const char *signature);
// The root of tracefs, through a mount that nobody else sees if the host has none. A descriptor, or -errno.
int tracefs_open(struct error *error);
