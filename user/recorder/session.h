// The context that all parts of one recorder share. The recorder owns everything in it.
#pragma once

#include "capture/capture.h"
#include "recorder/output_writer.h"
#include "recorder/step_interval.h"
#include "unwind/unwinder.h"

struct session {
    struct recorder_options options;
    struct recorder_stats stats;
    struct dictionary *dict;
    struct output_writer *output;
    struct mapped_files *files;
    struct workers *loaders, *attachers;
    uint64_t opened_ns;
    int poller; // epoll; an event with data carries the pid of a target that has exited

    // Unit tests put their own in these three.
    const struct source_ops *const *sources; // up to a NULL
    struct event_sink sink;                  // into `output`
    uint64_t (*now_ns)(void);

    // Both are NULL when only the agent's events are asked for, which need no BPF.
    struct capture *capture;
    struct unwind_shared *unwind;

    bool has_spans;       // some process has been found to keep spans
    bool has_started;     // BPF is sampling
    size_t backlog_bytes; // of samples that wait for a file to load
    // When BPF was last found to have dropped the end of a wait. Any thread that seemed blocked then may not have been.
    uint64_t wait_ends_lost_ns;
    bool must_report_again; // the next task scan is to report the threads that an earlier one has reported
    bool wants_locks;       // some process has been asked for its locks

    struct step_limits step_limits;

    // See memory_limits.h.
    size_t max_backlog_bytes, usual_backlog_bytes;
    bool memory_is_short, lacks_tables;
};
