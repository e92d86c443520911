// C++ and Rust names as people write them, without parameter lists or hashes.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// False if `name` is not mangled, or not in a way that can be undone quickly. A result that is too long ends in "...".
bool demangle(const char *name, char *out, size_t capacity);
