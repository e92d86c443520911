// A consumer for the BPF ring buffers, of which each group of CPUs has its own. Records are read in place, a batch at a
// time. libbpf's ring_buffer cannot do that: it frees each record as its callback returns.
#pragma once

#include "base/error.h"
#include "bpf/records.h"
#include "capture/timed_record.h"

struct rings;

// Creates the rings and adds them to the epoll instance `poller`.
int rings__new(size_t count, size_t bytes, int poller, struct rings **result, struct error *error);
void rings__free(struct rings *rings);
int rings__fd(const struct rings *rings, size_t index);

// Appends the records up to `until_ns`, and returns how many bytes the fullest ring holds.
size_t rings__gather(struct rings *rings, uint64_t until_ns, timed_record_array *records);
// Frees the space of the gathered records, which must not be used afterwards.
void rings__release(struct rings *rings);
