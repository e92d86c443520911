// Asks the process's allocator how much memory it has handed out, and how much freed memory it keeps.
#pragma once

#include <stdint.h>

struct allocator_stats {
    uint64_t used_bytes, free_bytes;
};

// Knows glibc, jemalloc and tcmalloc, and gives zeros for any other. glibc walks its free lists for this, and locks
// each arena in turn meanwhile, so the caller must keep to a small share of the time.
struct allocator_stats allocator_stats__read(void);
