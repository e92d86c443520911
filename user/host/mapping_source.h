// Opens the exact file behind a mapping, even if the process has exited or the path now leads to another file.
#pragma once

#include "base/watchdog.h"
#include "host/address_space.h"

struct mapping_source {
    struct mapped_files *files;
    int proc, root; // the process's /proc directory and its root; either may be -1
    struct stalls *stalls;
};

// Sets the mapping's kind and its file, of which the caller gets a reference. `inode` and `path` are as the kernel
// reported them. If opening the file times out, the file is marked as deferred.
void mapping_source__complete(const struct mapping_source *source, struct mapping *mapping, uint64_t inode,
                              const char *path);
// Tries again to open a deferred file, given the same arguments. Returns false if it times out again.
bool mapping_source__open_deferred(const struct mapping_source *source, const struct mapping *mapping, uint64_t inode,
                                   const char *path);
