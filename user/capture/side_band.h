// Reads one CPU's perf side band: timestamped records of forks, execs, executable mappings and exits, and of the
// kernel's throttling of sampling events.
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "capture/timed_record.h"

struct perf_event_attr;
struct side_band;

// Gives a sampling event the side band's clock and record layout, which side_band__adopt requires.
void side_band_match_format(struct perf_event_attr *attributes);

// Opens and enables the side band, and adds it to the epoll instance `poller`. Returns -ENODEV if the CPU is offline.
int side_band__new(int cpu, size_t pages, int poller, struct side_band **result, struct error *error);
void side_band__free(struct side_band *band);

// Appends the events up to `until_ns`. They stay valid until the next call.
void side_band__gather(struct side_band *band, uint64_t until_ns, timed_record_array *records);
// Redirects a sampling event of the same CPU into this buffer, to get its throttling records. Its BPF program must
// consume all of its samples.
int side_band__adopt(struct side_band *band, int sampler);
// Returns how long the kernel throttled the adopted events, in the records gathered since the last call.
uint64_t side_band__take_throttled_ns(struct side_band *band);
// Returns false once the CPU has been offline, which stops all of its perf events for good.
bool side_band__running(struct side_band *band);
