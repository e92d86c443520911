// Which processes `-a`, `--cgroup`, `--container` and `--pod` mean.
#pragma once

#include "base/error.h"
#include "recorder/recorder.h"

// A process must fit each that is not NULL. With none, every process is selected.
struct selection_options {
    const char *cgroup;    // a directory under a cgroup mount, or a path as in /proc/PID/cgroup; with all below it
    const char *container; // a name, or the start of an id
    const char *pod;       // NAMESPACE/NAME. Names of pods and containers may have * and ?
    word_array processes;  // pids and names, of which any may fit; borrowed. The selector ignores them.
};

struct selection;

// Fails for an option that is malformed, or a cgroup that does not exist.
int selection__new(const struct selection_options *options, struct selection **result, struct error *error);
void selection__free(struct selection *selection);

// Both are borrowed.
const struct selector *selection__selector(const struct selection *selection);
// "the whole host", "container app of pod shop/cart".
const char *selection__description(const struct selection *selection);

// For a process of a recording, which says nothing of cgroups.
bool selection__has_process(const struct selection *selection, const struct process_info *info);
bool selection__has_death(const struct selection *selection, const struct death *death);
