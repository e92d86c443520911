// Owns the per-CPU perf events (the side band, the clocks and the counters), and follows CPU hotplug.
#pragma once

#include "capture/perf.h"
#include "capture/timed_record.h"

struct bpf_program;
struct cpus;

// Opens each CPU's side band, so that no fork, exec, mmap or exit after this call is missed.
int cpus__new(int poller, struct cpus **result, struct error *error);
void cpus__free(struct cpus *cpus);

// Checks that the event can be opened, and remembers it for cpus__start. `name` is borrowed.
int cpus__add_sampler(struct cpus *cpus, const struct perf_event_attr *attributes, const char *name,
                      uint32_t record_type, struct error *error);
int cpus__start(struct cpus *cpus, const struct bpf_program *program, struct error *error);
void cpus__stop(struct cpus *cpus);

// Opens the events of CPUs that have come online. Returns whether there were any, in which case their side-band events
// until now were missed.
bool cpus__tick(struct cpus *cpus);
void cpus__gather(struct cpus *cpus, uint64_t until_ns, timed_record_array *records);
// Returns how long the kernel has throttled sampling since the last call, summed over the CPUs.
uint64_t cpus__take_throttled_ns(struct cpus *cpus);
