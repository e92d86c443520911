// The options that say which processes to record, shared by `record` and `top`, and their way to the recorder.
#pragma once

#include <argp.h>

#include "host/procfs.h"
#include "recorder/selection.h"

// A zeroed one names no target.
struct targets {
    word_array processes; // the words of -p: pids and names
    bool selects;         // targets are chosen by -a, --cgroup, --container or --pod
    struct selection_options options;

    // After targets__find.
    pid_array pids;
    struct selection *selection; // or NULL
};

// An argp child. Its input is a struct targets, which then points into the arguments.
extern const struct argp targets_parser;

// Turns names into pids, or checks the selection.
int targets__find(struct targets *targets, struct error *error);
// The recorder borrows the selection.
int targets__add(const struct targets *targets, struct recorder *recorder, struct error *error);
// Appends "Bootstrap (pid 4121), nginx (pid 80)" or "the whole host".
void targets__describe(const struct targets *targets, struct buffer *out);
void targets__free(struct targets *targets);

// Whether there may be several processes, so that each stack must name its own.
static inline bool targets__are_several(const struct targets *targets)
{
    return targets->selects || targets->processes.count > 1;
}
