// The reads that depend on another process's memory, made under the watchdog. Each returns -ETIMEDOUT if it was
// abandoned or refused.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/watchdog.h"
#include "host/memory.h"

// One process_vm_readv: returns how many bytes it copied, in order, or -errno. Leaves each range's `ok` alone.
ssize_t remote_read_memory(struct stalls *stalls, pid_t pid, const struct memory_range *ranges, size_t count);
// Replaces `into` by a file of a /proc directory that takes the process's mmap lock. `name` is a literal, such as
// "maps".
int remote_read_proc(struct stalls *stalls, int proc, const char *name, size_t limit, struct buffer *into);
