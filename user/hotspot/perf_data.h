// Finds a counter in HotSpot's PerfData, the block of statistics that jstat reads.
#pragma once

#include "hotspot/vm_offsets.h"

// Returns the address of the counter's value, or 0 if there is none, as under -XX:-UsePerfData.
uint64_t perf_data__find(const struct vm_offsets *offsets, struct remote_mem *remote, const char *name);
