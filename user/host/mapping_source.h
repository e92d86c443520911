// Finds the very file behind a mapping, though the process may be gone and its path may lead elsewhere by now.
#pragma once

#include "base/watchdog.h"
#include "host/address_space.h"

struct mapping_source {
    struct mapped_files *files;
    int proc, root; // the process's /proc directory and its root; either may be -1
    struct stalls *stalls;
};

// Sets the mapping's kind and, with one hold, its file. `inode` and `path` are as the kernel reported them.
// A file that does not answer in time is deferred.
void mapping_source__complete(const struct mapping_source *source, struct mapping *mapping, uint64_t inode,
                              const char *path);
// Tries again for a deferred file, with the same arguments. False if it has still not answered.
bool mapping_source__open_deferred(const struct mapping_source *source, const struct mapping *mapping, uint64_t inode,
                                   const char *path);
