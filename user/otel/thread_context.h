// Finds otel_thread_ctx_v1, the thread-local pointer through which a library publishes each thread's span (OTEP 4947).
#pragma once

#include "base/workers.h"
#include "bpf/span_records.h"
#include "host/target.h"

enum thread_context_search {
    SEARCH_DONE,
    SEARCH_READING,  // a worker is reading some of the files
    SEARCH_UNLINKED, // a file has the variable, and the dynamic linker has not yet placed it
};

// Looks through the process's files, each of which is read once, by one of `loaders`. Sets `variable` if it is found,
// and clears it if no file has it.
enum thread_context_search thread_context_find(const struct target_view *target, struct workers *loaders,
                                               struct tls_variable *variable);
