// The names that a runtime gives its generated code in /tmp/perf-PID.map, followed as the file grows.
#pragma once

#include "base/workers.h"
#include "elf/span.h"
#include "host/target.h"
#include "symbols/mem_budget.h"

struct perf_map;

// Borrows both.
struct perf_map *perf_map__new(struct workers *loaders, struct mem_budget *budget);
// A read that is under way finishes first, unseen.
void perf_map__free(struct perf_map *map);

// Returns the latest name for `address`, borrowed until the workers are next reaped, or NULL. Starts reading what the
// file has gained, if that was not done just now.
const char *perf_map__find(struct perf_map *map, const struct target_view *target, uint64_t address, struct span *span);
// Whether a name that was not found is worth waiting for.
bool perf_map__loading(const struct perf_map *map);
