// Resolves a function name to the file offset at which to attach a uprobe.
#pragma once

#include <stdint.h>

#include "base/error.h"

// Finds `function` in the ELF file `fd` and gives the file offset of its first instruction. The name is a symbol, or a
// demangled C++ or Rust name as weft shows it. Of several symbol versions, the default one is chosen. `path` names the
// file in errors, and with `root` (or -1) is used to find its debug file.
// Returns -ENOENT if no function matches, -ENOTUNIQ if several do, -ENOTSUP for an IFUNC, and -ENOEXEC if the file is
// not ELF code for this CPU.
int probe_point_find(int fd, const char *path, int root, const char *function, uint64_t *offset, struct error *error);
