// The uprobe at which BPF takes the stack of a sampled native allocation. It is on an empty function of the agent's
// library, in one process. Nobody rewrites that file in place, so it needs no lease as the probes of -e do.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

// `program` is from capture__uprobe_program, and `proc` the process's /proc directory. Returns a descriptor, whose
// closing removes the probe, or -errno. Both block for tens of milliseconds, and are safe on any thread.
int agent_probe_attach(int program, int proc, pid_t pid, uint64_t address, struct error *error);
