// Asks the process's allocator how much memory it has handed out, and how much freed memory it keeps.
#pragma once

#include <stdint.h>

struct allocator_stats {
    uint64_t used_bytes, free_bytes;
};

// Knows jemalloc and tcmalloc, and gives zeros for any other. glibc is not asked: mallinfo walks an arena's free lists
// under its lock, which on a fragmented heap stalls the arena's threads for tenths of a second.
struct allocator_stats allocator_stats__read(void);
