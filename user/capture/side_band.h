// Perf's timestamped reports of forks, execs, executable mappings and exits, on one CPU, and of throttled samplers.
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "capture/timed_record.h"

struct perf_event_attr;
struct side_band;

// Gives a sampler's reports the clock and the layout of the side band's, so that it can be adopted.
void side_band_match_format(struct perf_event_attr *attributes);

// Starts it, and registers it with the epoll instance `poller`. -ENODEV if the CPU is offline.
int side_band__new(int cpu, size_t pages, int poller, struct side_band **result, struct error *error);
void side_band__free(struct side_band *band);

// Appends the changes up to `until_ns`. They last until the next call.
void side_band__gather(struct side_band *band, uint64_t until_ns, timed_record_array *records);
// Has a sampler of the same CPU report here. Its samples must all go to BPF.
int side_band__adopt(struct side_band *band, int sampler);
// For how long the kernel has held back any adopted sampler, in what was gathered since the last call.
uint64_t side_band__take_throttled_ns(struct side_band *band);
// False once its CPU has been offline, which ends all the CPU's perf events for good.
bool side_band__running(struct side_band *band);
