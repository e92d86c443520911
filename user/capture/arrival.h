// What the kernel has to tell: records from BPF, and from perf the changes to tasks that give them their meaning.
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "bpf/records.h"

enum change_kind {
    CHANGE_FORK, // a new process, or a new thread if `pid` is `parent_pid`
    CHANGE_EXEC,
    CHANGE_MAP,
    CHANGE_EXIT, // of a thread
    CHANGE_LOST, // some changes were not reported
};

struct change {
    enum change_kind kind;
    uint32_t pid, tid, parent_pid;
    uint64_t start, end, offset, inode; // CHANGE_MAP
    char text[];                        // the path of a mapping, or the name of the program
};

// One of the two is NULL.
struct arrival {
    uint64_t time_ns;
    const struct record *record;
    const struct change *change;
};

typedef ARRAY(struct arrival) arrival_array;
