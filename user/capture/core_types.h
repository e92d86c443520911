// The kernel's types, cut down for CO-RE. libbpf searches all of the kernel's 100,000 types once for each structure
// that the programs read, which would be a quarter of the time that weft takes to start.
#pragma once

struct btf;

// Writes to `fd`, as raw BTF, the kernel's structures that have the name of one in `wanted`, and all that they contain.
// Their pointers are to void. Returns 0 or a negative errno.
int core_types_write(const struct btf *kernel, const struct btf *wanted, int fd);
