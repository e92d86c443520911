// Probes for the kernel features and privileges that weft needs. A check changes nothing on the host, and its error
// says how to get the feature.
#pragma once

#include "base/error.h"

enum feature {
    // CPU sampling needs these.
    FEATURE_PROC,
    FEATURE_PRIVILEGE,
    FEATURE_BTF,
    FEATURE_SAFE_KERNEL,
    FEATURE_BPF,
    FEATURE_PERF,
    // All other events of BPF need this.
    FEATURE_OTHER_EVENTS,
    // Each of the rest serves one kind of event.
    FEATURE_WAITS,
    FEATURE_COUNTERS,
    FEATURE_TRACEPOINTS,
    FEATURE_UPROBES,
    FEATURE_KPROBES,
    FEATURE_COUNT,
};

// Returns a name for people, such as "off-CPU and wall clock".
const char *feature__name(enum feature feature);
// Returns 0 if the feature works. The checks after FEATURE_SAFE_KERNEL mean nothing without FEATURE_PRIVILEGE.
int feature__check(enum feature feature, struct error *error);

// Returns whether reading user memory from an interrupt can hang this kernel. Takes `uname -r`, `uname -v`, and the
// contents of /proc/version_signature or "".
bool kernel_can_hang(const char *release, const char *build, const char *signature);
// Returns a descriptor for the root of tracefs, or -errno. If the host has not mounted tracefs, this makes a detached
// mount that no other process sees.
int tracefs_open(struct error *error);
