// Finds the separate file that has a program's symbols, in the places where GDB looks.
#pragma once

#include "elf/elf_file.h"

// `path` is the program's, in the directory `root`, which may be -1. Returns a descriptor, or -ENOENT. Warns, once, if
// the only file that it finds belongs to another build.
int debug_file_open(const struct elf_file *program, const char *path, int root);
// Fedora and its relatives pack a small one into the program itself. Returns a descriptor of it in memory, if any.
int debug_file_unpack(const struct elf_file *program, size_t *size);
