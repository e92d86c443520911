// What the parts of a recorder share. The recorder owns all of it.
#pragma once

#include "capture/capture.h"
#include "recorder/output_writer.h"
#include "unwind/unwinder.h"

struct session {
    struct recorder_options options;
    struct recorder_stats stats;
    struct dictionary *dict;
    struct output_writer *output;
    struct mapped_files *files;
    struct workers *loaders, *attachers;
    int poller; // epoll; an event with data carries the pid of a target that has exited

    // NULL when only the agent is asked for.
    struct capture *capture;
    struct unwind_shared *unwind;

    size_t backlog_bytes; // of snapshots that wait for a file to load

    // The youngest JVM whose samples keep showing new code.
    struct warming_jvm {
        uint64_t start_ns, until_ns;
    } warming_jvm;

    // See budget.h.
    size_t max_backlog_bytes, usual_backlog_bytes;
    bool memory_is_short, lacks_tables;
};
