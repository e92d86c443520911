// One recording from start to stop, and its event loop. Each step drains the kernel's buffers, lets the sources of each
// process turn what came into events, and now and then flushes those as JFR. All calls must come from one thread.
#pragma once

#include "attach/request.h"
#include "base/array.h"
#include "capture/sampling.h"
#include "host/container_info.h"
#include "jfr/chunk_sink.h"
#include "model/losses.h"
#include "recorder/death.h"

// Events that come with --all, or by default, and that not every kernel can record.
struct implied_events {
    bool wall, off_cpu, safepoints;
};

struct recorder_options {
    struct sampling sampling;
    struct agent_request agent; // for every JVM that is recorded, unless a selector says otherwise
    uint32_t max_frames;
    uint64_t chunk_ns;
    uint64_t chunk_bytes;   // a chunk also ends when it is this large
    bool has_end;           // it is not a daemon's, so a reader can tell if its last chunk is missing
    bool safepoints_chosen; // the user said whether to record them, so no default applies
    bool name_processes;    // give every stack an outermost frame that names its process

    struct implied_events implied, left_out; // those that the user did not name; of them, those that cannot work here
    struct error why_left_out;

    struct death_listener death_listener; // optional; it needs sampling.exits

    // For continuing a repository that an earlier daemon wrote; zero otherwise.
    uint32_t first_id;
    int64_t epoch_offset_ns;
    int64_t tick_shift_ns; // see jfr_writer__shift_ticks
};

// 99 Hz and nothing else.
struct recorder_options recorder_defaults(void);

// Decides which processes of the host are recorded. Asked about each one at the start, after each fork, exec and
// move to another cgroup, and on recorder__reconsider.
struct selector {
    // `container_info` and `agent` come filled in, and may be changed.
    bool (*wants)(void *context, const struct target *target, struct container_info *container_info,
                  struct agent_request *agent);
    void *context;
    bool wants_all; // so BPF can sample every process without waiting for an answer
};

// Totals since the start.
struct recorder_stats {
    uint64_t events[EVENT_KIND_COUNT]; // their counts added up; for EVENT_LIVE, those of each JVM's final snapshot
    uint64_t stacks, whole_stacks;     // from BPF
    uint64_t losses[LOSS_REASON_COUNT];
    ARRAY(char *) perf_events; // the names of those that occurred
    bool has_context_records;  // and not the fields that other tools read; see jfr_context_fields
    bool hides_inlining;       // some JVM runs without DebugNonSafepoints
    uint64_t bytes;
    uint64_t agents_connected, agents_failed;
    uint64_t hooks_connected, hooks_failed; // the same for the malloc hooks
    bool tlabs_probed;                      // some JVM's allocations were left to uprobes
    uint64_t processes;                     // that were recorded
    uint64_t processes_now;                 // of them, still running
    uint64_t bpf_ns;                        // time in the BPF programs, if the kernel keeps such statistics
};

struct recorder;

// Loads BPF and checks every event, but samples nothing yet.
int recorder__new(const struct recorder_options *options, struct recorder **result, struct error *error);
void recorder__free(struct recorder *recorder);

// Targets: any number of pids, or one selector, which is borrowed.
int recorder__add(struct recorder *recorder, pid_t pid, struct error *error);
// A child of the caller's that is about to run a command. It is recorded from its exec on, with all its descendants.
int recorder__add_command(struct recorder *recorder, pid_t pid, struct error *error);
void recorder__select(struct recorder *recorder, const struct selector *selector);
// Asks the selector about every process again, because its answers have changed.
void recorder__reconsider(struct recorder *recorder);
// Follows a jump of the host's clock, with a new chunk at the next flush.
void recorder__step_clock(struct recorder *recorder, int64_t ahead_ns);

// Takes over `chunk_sink`, even if it fails. First waits a little for JVMs to be ready, unless `wake_fd` is readable.
int recorder__start(struct recorder *recorder, struct chunk_sink *chunk_sink, int wake_fd, struct error *error);
// Waits for up to 100 ms, or until `wake_fd` (which may be -1) is readable, and does what is due. Fails if the chunk
// sink has failed, or weft is out of memory.
int recorder__step(struct recorder *recorder, int wake_fd, struct error *error);
// Warns of something that the whole recording lacks, and records it. See process_sink__open_gap.
void recorder__open_gap(struct recorder *recorder, const char *topic, const char *affects, const char *description);
// Stops the sources, writes what is left and closes the chunk sink.
int recorder__finish(struct recorder *recorder, struct error *error);

const struct recorder_stats *recorder__stats(struct recorder *recorder);
