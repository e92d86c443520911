// The BPF ring buffers, one for each group of CPUs. Records are read where they lie, a batch at a time, which
// libbpf's own reader cannot do: it frees each one as its callback returns.
#pragma once

#include "base/error.h"
#include "bpf/records.h"
#include "capture/timed_record.h"

struct rings;

// Registers them with the epoll instance `poller`.
int rings__new(size_t count, size_t bytes, int poller, struct rings **result, struct error *error);
void rings__free(struct rings *rings);
int rings__fd(const struct rings *rings, size_t index);

// Appends the records up to `until_ns`, and returns how many bytes the fullest ring holds.
size_t rings__gather(struct rings *rings, uint64_t until_ns, timed_record_array *records);
// Gives their room back.
void rings__release(struct rings *rings);
