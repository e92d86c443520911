// Perf's timestamped reports of forks, execs, executable mappings and exits, on one CPU.
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "capture/arrival.h"

struct side_band;

// Starts it, and registers it with the epoll instance `poller`. -ENODEV if the CPU is offline.
int side_band__new(int cpu, size_t pages, int poller, struct side_band **result, struct error *error);
void side_band__free(struct side_band *band);

// Appends the changes up to `until_ns`. They last until the next call.
void side_band__gather(struct side_band *band, uint64_t until_ns, arrival_array *arrivals);
// False once its CPU has been offline, which ends all the CPU's perf events for good.
bool side_band__running(struct side_band *band);
