// Cuts one recording out of a repository, whether or not a daemon is writing to it.
#pragma once

#include "fleet/selection.h"
#include "jfr/destination.h"

struct excerpt_request {
    const char *repository;
    uint64_t until_ns;  // since 1970; 0 for the present
    uint64_t length_ns; // 0 for all that there is
    const struct selection *selection;
};

struct excerpt_summary {
    uint64_t start_ns, end_ns; // of the chunks that had something
    uint64_t samples, processes, bytes;
};

// Writes nothing, and fails with -ENODATA, if no process fits. A damaged chunk is left out with a warning.
int excerpt_write(const struct excerpt_request *request, struct jfr_destination *destination,
                  struct excerpt_summary *summary, struct error *error);
