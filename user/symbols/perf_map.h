// Symbolizes JIT-compiled code from a perf map, the /tmp/perf-PID.map that a runtime writes. The file is read on a
// worker, and incrementally as it grows.
#pragma once

#include "base/workers.h"
#include "elf/span.h"
#include "host/target.h"
#include "symbols/mem_budget.h"

struct perf_map;

// Borrows both arguments.
struct perf_map *perf_map__new(struct workers *loaders, struct mem_budget *budget);
// If a read is in progress, the map is freed when that read finishes.
void perf_map__free(struct perf_map *map);

// Returns the newest name for `address`, or NULL. The name is valid until the workers are next reaped. Also starts
// reading the file's new lines, unless they were read recently.
const char *perf_map__find(struct perf_map *map, const struct target_view *target, uint64_t address, struct span *span);
// Whether a read is in progress that may yet supply a missing name.
bool perf_map__loading(const struct perf_map *map);
