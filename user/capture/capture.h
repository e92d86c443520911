// The user-space side of the BPF sampler. It loads and attaches the programs, maintains the map of targets, and returns
// BPF's records and perf's side-band events merged in time order.
#pragma once

#include "bpf/safepoints.h"
#include "capture/event_name.h"
#include "capture/sampling.h"
#include "capture/timed_record.h"
#include "capture/uprobes.h"

struct capture;

// The quick checks to make before capture__new: privilege, BTF, a kernel that cannot hang, and no time namespace.
int capture_check_host(const struct sampling *sampling, struct error *error);

// Lowers the CPU and wall-clock rates, with a warning, to what the kernel will not throttle. Throttling would make the
// samples' weights wrong.
void capture_fit_rates(struct sampling *sampling);

// Loads the programs. From here on side-band events arrive and forks are followed, but samples begin only with
// capture__start. The epoll instance `poller` becomes readable when a buffer is filling up; its events carry no data.
int capture__new(const struct sampling *sampling, int poller, struct capture **result, struct error *error);
void capture__free(struct capture *capture);
int capture__start(struct capture *capture, struct error *error);
void capture__stop(struct capture *capture);
// Attaches the scheduler's hooks, unless that has been done. capture__start does it for off-CPU and wall-clock events.
// For locks alone it is left to the caller, so that a daemon pays nothing until a pod asks for them.
int capture__hook_scheduler(struct capture *capture, struct error *error);
bool capture__hooks_scheduler(const struct capture *capture);

// Starts to report processes that move between cgroups. With `every_process`, all processes are targets, even those
// without an entry.
int capture__watch_host(struct capture *capture, bool every_process, struct error *error);
// Adds or updates a target. Returns false if the map is full.
bool capture__set_target(struct capture *capture, pid_t pid, const struct target_entry *entry);
void capture__remove_target(struct capture *capture, pid_t pid);
bool capture__reads_spans(const struct capture *capture);
// Tells BPF where a target keeps its spans, or with NULL that it has none. Returns false if the map is full.
bool capture__set_spans(struct capture *capture, pid_t pid, const struct span_layout *layout);
// For a RECORD_WAIT_ONGOING. False only if the thread has certainly not run since.
bool capture__may_have_resumed(const struct capture *capture, const struct record *record);
// Start and stop to record the safepoints of a JVM, even before capture__start. The first returns false if there are
// too many JVMs.
bool capture__watch_safepoints(struct capture *capture, pid_t pid, const struct safepoint_watch *watch);
void capture__unwatch_safepoints(struct capture *capture, pid_t pid, uint32_t vm_thread);
// Reads the hold that is in progress on a lock. Returns false, and leaves `hold` alone, if BPF knows of none.
bool capture__open_hold(const struct capture *capture, pid_t pid, uint64_t address, struct open_hold *hold);
// Tells BPF of a hold whose start it has not seen, unless it knows of one on that lock.
void capture__begin_hold(struct capture *capture, pid_t pid, uint64_t address, const struct open_hold *hold);
// These wrap uprobes__place, uprobes__wait and uprobes__poll. Call the first whenever a target maps another file.
void capture__place_probes(struct capture *capture, const struct target_view *target);
int capture__wait_for_probes(struct capture *capture, struct error *error);
void capture__poll_probes(struct capture *capture, struct probe_listener listener, bool last);
// Starts to place, or to remove, the uprobes of bpf/tlabs.bpf.c in one JVM. The second wraps uprobes__status.
void capture__probe_tlabs(struct capture *capture, const struct target_view *target, bool is_on);
int capture__tlab_probes_status(struct capture *capture, pid_t pid, struct error *error);
// See bpf/kernel_names.bpf.c. The text is valid until the next call. NULL if this kernel cannot tell.
const char *capture__name_kernel_address(struct capture *capture, uint64_t address);
// The descriptor of the program for agent_probe_attach, borrowed.
int capture__uprobe_program(const struct capture *capture);

// Returns all records up to `until_ns`, oldest first. They stay in the buffers, and valid, until capture__release.
const timed_record_array *capture__gather(struct capture *capture, uint64_t until_ns);
void capture__release(struct capture *capture);
// Returns the event of -e that a record type of RECORD_EVENT or above stands for.
const struct named_event *capture__event(const struct capture *capture, uint32_t record_type);

// Starts a task scan, which reports the threads that are off the CPU: those of one process, or of all targets if `pid`
// is 0. With `again`, waits that were reported before are reported again. Returns false if the scan cannot start.
bool capture__begin_task_scan(struct capture *capture, pid_t pid, bool again);
// Continues the scan as far as the ring has room. Returns whether there are tasks left.
bool capture__continue_task_scan(struct capture *capture);

struct capture_health {
    uint64_t losses[DROP_COUNT]; // since the last call
    unsigned sample_shift;       // one sample in 2^sample_shift is being kept
    uint64_t throttled_ns;       // how long the kernel throttled sampling since the last call, summed over the CPUs
    uint64_t probe_interruptions;
    bool missed_changes;
};

// Follows CPU hotplug and returns what was lost. Call it about once a second.
struct capture_health capture__tick(struct capture *capture);
// Returns the time spent in the BPF programs so far. The kernel counts it only if kernel.bpf_stats_enabled is set.
uint64_t capture__run_time_ns(const struct capture *capture);
