// The reasons for which weft drops data and counts what it dropped. Programs tell losses apart by their codes, which
// are stable. The texts are for people, and may be reworded.
#pragma once

#include "model/event.h"

enum loss_reason {
    LOSS_BPF_RING_FULL,
    LOSS_BPF_WAIT_ENDS,
    LOSS_BPF_RECURSION,
    LOSS_TOO_MANY_PROCESSES,
    LOSS_SIDEBAND,
    LOSS_TASK_SCAN,
    LOSS_DESCRIPTORS,
    LOSS_THROTTLED,
    LOSS_OVERLOADED,
    LOSS_UPROBE_PAUSED,
    LOSS_AGENT_ALLOCATIONS,
    LOSS_AGENT_LOCKS,
    LOSS_AGENT_GC_PAUSES,
    LOSS_AGENT_THREADS,
    LOSS_AGENT_ROOT_PATHS,
    LOSS_AGENT_JVMTI,
    LOSS_AGENT_STACKS,
    LOSS_AGENT_UNREAD,
    LOSS_LIVE_RESET,
    LOSS_LIVE_TABLE_FULL,
    LOSS_JAVA_STACK_STALE,
    LOSS_JAVA_STACK_TIMEOUT,
    LOSS_JAVA_OBJECT,
    LOSS_SPAN,
    LOSS_NATIVE_SAMPLES,
    LOSS_NATIVE_UNTRACKED,
    LOSS_OUTPUT_SLOW,
    LOSS_REPOSITORY_FULL,
    LOSS_REASON_COUNT,
};

struct loss_info {
    const char *code; // lower case and underscores
    const char *unit; // what the count is of
    const char *text; // reads well after the count
};

extern const struct loss_info loss_infos[LOSS_REASON_COUNT];

struct event loss_event(struct dictionary *dict, enum loss_reason reason, uint64_t count, uint64_t time_ns);
// Returns LOSS_REASON_COUNT if the EVENT_LOSS has no code, or one that this release does not know.
enum loss_reason event__loss_reason(const struct event *event);
