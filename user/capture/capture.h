// The collector's side of BPF: loads the programs, attaches them, says who the targets are, and hands out what arrives.
#pragma once

#include "capture/event_name.h"
#include "capture/sampling.h"
#include "capture/timed_record.h"
#include "capture/uprobes.h"

struct capture;

// The quick checks, to be made first: privilege, BTF, and a kernel that is safe.
int capture_check_host(const struct sampling *sampling, struct error *error);

// Lowers the rates of the clocks to what the kernel will not throttle, so that weights stay true, and says so.
void capture_fit_rates(struct sampling *sampling);

// From here on changes to tasks arrive, and children are followed. Samples begin with capture__start.
// The epoll instance `poller` is woken when a buffer is filling up; its events carry no data.
int capture__new(const struct sampling *sampling, int poller, struct capture **result, struct error *error);
void capture__free(struct capture *capture);
int capture__start(struct capture *capture, struct error *error);
void capture__stop(struct capture *capture);

// Reports moves between cgroups too. With `every_process`, a process is a target without an entry.
int capture__watch_host(struct capture *capture, bool every_process, struct error *error);
// False if there is no room for another.
bool capture__set_target(struct capture *capture, pid_t pid, const struct target_entry *entry);
void capture__remove_target(struct capture *capture, pid_t pid);
// As their namesakes in uprobes.h. Call the first whenever a target has mapped more.
void capture__place_probes(struct capture *capture, const struct target_view *target);
int capture__wait_for_probes(struct capture *capture, struct error *error);
void capture__poll_probes(struct capture *capture, struct probe_listener listener, bool last);

// All that has arrived up to `until_ns`, oldest first. It stays where it is until capture__release.
const timed_record_array *capture__gather(struct capture *capture, uint64_t until_ns);
void capture__release(struct capture *capture);
// The event behind a record's type, from RECORD_EVENT on.
const struct named_event *capture__event(const struct capture *capture, uint32_t record_type);

// Starts a look at the threads that are off the CPU: those of one process, or of all targets if `pid` is 0.
// With `again`, those that were shown before are shown too. False if it cannot be started.
bool capture__begin_task_scan(struct capture *capture, pid_t pid, bool again);
// Goes on with it as far as the ring has room. Returns whether any of it is left.
bool capture__continue_task_scan(struct capture *capture);

struct capture_health {
    uint64_t losses[DROP_COUNT]; // since the last call
    unsigned sample_shift;       // one sample in 2^thinning is being kept
    uint64_t throttled_ns;       // since the last call: how long the kernel held back sampling, over all CPUs
    uint64_t probe_interruptions;
    bool missed_changes;
};

// Call it about once a second.
struct capture_health capture__tick(struct capture *capture);
// Time in the programs so far, if kernel.bpf_stats_enabled is set.
uint64_t capture__run_time_ns(const struct capture *capture);
