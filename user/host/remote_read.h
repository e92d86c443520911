// Reads of another process that can block on its memory, made under the watchdog (base/watchdog.h). Each returns
// -ETIMEDOUT if the watchdog abandoned or refused it.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/watchdog.h"
#include "host/memory.h"

// Makes one process_vm_readv call. Returns the number of bytes copied, in order, or -errno. Does not set `ok`.
ssize_t remote_read_memory(struct stalls *stalls, pid_t pid, const struct memory_range *ranges, size_t count);
// Replaces the contents of `into` with a /proc/PID file that takes the process's mmap lock, such as "maps". `name` must
// be a string literal, since an abandoned read goes on using it.
int remote_read_proc(struct stalls *stalls, int proc, const char *name, size_t limit, struct buffer *into);
