// The two kinds of timestamped input from the kernel: BPF's records, and perf's side-band events (fork, exec, mmap and
// exit), which are needed to interpret those records.
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "bpf/records.h"

enum sideband_kind {
    SIDEBAND_FORK, // a new process, or a new thread if `pid` is `parent_pid`
    SIDEBAND_EXEC,
    SIDEBAND_MAP,
    SIDEBAND_EXIT, // the exit of one thread
    SIDEBAND_LOST, // perf's buffer overflowed, so some events are missing
};

struct sideband_event {
    enum sideband_kind kind;
    uint32_t pid, tid, parent_pid;
    uint64_t start, end, offset, inode; // only for SIDEBAND_MAP
    char text[];                        // the path of a mapping, or the name of the program
};

// Exactly one of the two pointers is set.
struct timed_record {
    uint64_t time_ns;
    const struct record *record;
    const struct sideband_event *sideband;
};

typedef ARRAY(struct timed_record) timed_record_array;
