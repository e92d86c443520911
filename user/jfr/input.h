// Reads bytes by offset from a file or a pipe, gzipped or not. A plain file is read with pread. Any other input is read
// sequentially, and buffered in memory until the caller releases it.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/mem.h"

#define INPUT_MAX_HELD GIB

struct input;

// `fd` is borrowed. `name` is for messages.
int input__open(int fd, const char *name, struct input **result, struct error *error);
void input__free(struct input *input);
const char *input__name(const struct input *input);

// These return how many of the `size` bytes at `offset` there are, or -errno.
ssize_t input__measure(struct input *input, uint64_t offset, size_t size, struct error *error);
ssize_t input__copy(struct input *input, uint64_t offset, size_t size, void *into, struct error *error);

// Nothing before `offset` will be asked for again.
void input__release(struct input *input, uint64_t offset);
// Whether the end that was reached lies in the middle of compressed data.
bool input__is_cut(const struct input *input);
