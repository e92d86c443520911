// Finds a program's separate debug file, by build id or .gnu_debuglink, in the places where GDB looks.
#pragma once

#include "elf/elf_file.h"

// `path` is the program's path under the directory `root`, which may be -1. Returns a descriptor, or -ENOENT. Logs one
// warning if the only files found belong to another build.
int debug_file_open(const struct elf_file *program, const char *path, int root);
// Decompresses MiniDebugInfo (.gnu_debugdata), which Fedora and its relatives embed in the program. Returns a memfd, or
// a negative number if there is none.
int debug_file_unpack(const struct elf_file *program, size_t *size);
