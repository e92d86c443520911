// Where to put a uprobe on a function.
#pragma once

#include <stdint.h>

#include "base/error.h"

// Finds `function` in the ELF file `fd` and gives the offset of its first instruction in that file. The name is a
// symbol's, or a C++ or Rust name as weft shows it; of several versions the default one is taken. `path` names the
// file in errors, and with `root` (or -1) leads to its debug file.
// -ENOENT if there is none, -ENOTUNIQ if there are several, -ENOTSUP for an IFUNC, -ENOEXEC for any other kind of file.
int probe_point_find(int fd, const char *path, int root, const char *function, uint64_t *offset, struct error *error);
