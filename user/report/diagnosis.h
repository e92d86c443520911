// The findings of a report: what stands out in it, most important first. Each rests on a threshold that docs/reports.md
// states. The text report and the page both begin with them.
#pragma once

#include "report/report.h"

enum finding_kind {
    FINDING_DEADLOCK,
    FINDING_LOCK,    // contention
    FINDING_STARVED, // threads wait for a pooled resource, such as a connection
    FINDING_BLOCKED, // all of a pool's threads wait in their tasks: for a socket, a future or a sleep
    FINDING_FLUSH,   // all the time in fsync and its like, of which the disk may be a small part
    FINDING_DISK,
    FINDING_STOPS,     // safepoints, or GC pauses
    FINDING_THROTTLED, // by a cgroup's CPU limit
    FINDING_RUN_QUEUE,
    FINDING_PINNED,
    FINDING_LEAK,   // an allocation site grows, on the heap or off it
    FINDING_MEMORY, // resident memory grows, or is near its limit
    FINDING_HOT_CODE,
    FINDING_GC, // the share of CPU time
    FINDING_JIT,
    FINDING_CLASS_LOADING,
    FINDING_KIND_COUNT,
};

// The part of a report that shows more of a finding. It applies on top of the report's own filters.
struct finding_view {
    const char *kind;              // as -e takes it; NULL if the finding rests on no series, as for memory use
    const struct process *process; // NULL for all
    const char *threads;           // a shell pattern of thread names, as for --thread; or NULL
    const char *search;            // plain text in the name of a frame or a reason, as for --include; or NULL
};

// The strings have no control characters, and live as long as the report.
struct finding {
    enum finding_kind kind;
    double score;                  // only ranks the findings
    const char *figure;            // "62%", "1.2 MiB/s"; the sentence has it too
    const char *sentence;          // what was found, without a full stop
    const char *detail;            // a second sentence, such as what the lock's holder did; or NULL
    const struct process *process; // NULL in other tools' recordings
    const struct frame *frame;     // the application's own, or NULL
    const char *command;           // "weft report a.jfr -e lock", quoted for a shell
    struct finding_view view;
};

struct diagnosis {
    ARRAY(struct finding) findings; // by rank
    // Without findings: "Nothing stands out.", or why nothing can be judged. Otherwise NULL.
    const char *summary;
    const char *unknown; // a sentence on what the recording cannot show, and how to record that; or NULL
    bool has_several_processes;
};

// "Lock contention", "CPU limit"
const char *finding_title(enum finding_kind kind);

// The report must be complete, and not a comparison.
struct diagnosis diagnose(struct report *report);
void diagnosis__free(struct diagnosis *diagnosis);
