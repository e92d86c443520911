// Allocation that never returns NULL: out of memory, weft prints an error and exits. A recording is valid after every
// flush, so there is nothing to save first. A size that comes from a target or a file must be bounded by the caller.
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "base/log.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right))) // for qsort
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL void *mem_zeroed(size_t count, size_t size);
NEVER_NULL void *mem_resize(void *old, size_t count, size_t size);
NEVER_NULL void *mem_copy(const void *bytes, size_t size);
NEVER_NULL char *mem_string(const char *text);
NEVER_NULL PRINTF_LIKE(1) char *mem_format(const char *format, ...);

#define mem_new(type) ((type *)mem_zeroed(1, sizeof(type)))
