// Finds the offsets of the Java fields that BPF reads with each sample (bpf/java_threads.h).
#pragma once

#include "bpf/records.h"
#include "hotspot/java_heap.h"

// Makes a transaction of its own. Returns false if it should be tried again later, or, with `missing` set to a field's
// name, if it never can succeed.
bool java_offsets__find(struct java_offsets *offsets, struct java_heap *heap, const char **missing);
