// What the kernel has to tell: records from BPF, and from perf the changes to tasks that give them their meaning.
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "bpf/records.h"

enum sideband_kind {
    SIDEBAND_FORK, // a new process, or a new thread if `pid` is `parent_pid`
    SIDEBAND_EXEC,
    SIDEBAND_MAP,
    SIDEBAND_EXIT, // of a thread
    SIDEBAND_LOST, // some changes were not reported
};

struct sideband_event {
    enum sideband_kind kind;
    uint32_t pid, tid, parent_pid;
    uint64_t start, end, offset, inode; // SIDEBAND_MAP
    char text[];                        // the path of a mapping, or the name of the program
};

// One of the two is NULL.
struct timed_record {
    uint64_t time_ns;
    const struct record *record;
    const struct sideband_event *sideband;
};

typedef ARRAY(struct timed_record) timed_record_array;
