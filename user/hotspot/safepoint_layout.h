// Finds what BPF must read to record a JVM's safepoints: the PerfData counters, the VM thread, the list of Java threads
// and the event log that names VM operations.
//
// VMStructs has neither the VM thread nor the log, and libjvm may have no symbols. But a variable of libjvm points to
// each, and each carries its own name, so they are found by following libjvm's pointers.
#pragma once

#include "bpf/safepoints.h"
#include "hotspot/vm_offsets.h"

struct safepoint_layout {
    // `vm_thread` is a tid in the JVM's own PID namespace. `thread_slot` is left to the caller.
    struct safepoint_offsets offsets;
    uint32_t log_text;   // the offset of the text in an entry of the log; 0 if there is no log
    uint64_t started_ms; // when the JVM started, since 1970
    bool is_old;         // before JDK_SAFEPOINT_TRACING
};

// Reads the JVM's state as it is now into `watch`, whose offsets are set.
void safepoint_layout__read_state(const struct safepoint_layout *layout, struct remote_mem *remote,
                                  struct safepoint_watch *watch);

// Returns NULL, or else why this JVM's safepoints cannot be recorded. The JVM must have started. `remote`
// caches `memory`, and `libjvm_start` is where libjvm was loaded.
const char *safepoint_layout__find(struct safepoint_layout *layout, const struct vm_offsets *offsets,
                                   const struct memory *memory, uint64_t libjvm_start, struct remote_mem *remote);
