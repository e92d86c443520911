// Demangles C++ and Rust symbol names, without parameter lists or hashes, in bounded time and space.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Returns false if `name` is not mangled, or takes too long to demangle. A truncated result ends in "...".
bool demangle(const char *name, char *out, size_t capacity);
