// Finds the very file behind a mapping, though the process may be gone and its path may lead elsewhere by now.
#pragma once

#include "host/address_space.h"

struct mapping_source {
    struct mapped_files *files;
    int proc, root; // the process's /proc folder and its root; either may be -1
};

// Sets the mapping's kind and, with one hold, its file. `inode` and `path` are as the kernel reported them.
void mapping_source__complete(const struct mapping_source *source, struct mapping *mapping, uint64_t inode,
                              const char *path);
