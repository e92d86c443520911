// One target while it is recorded, with all that serves it: its feed, unwinder, agent and records.
#pragma once

#include "host/program.h"
#include "recorder/sample_queue.h"

// What a profiled process is known by and how it is recorded. A fork or an exec passes it on.
struct process_config {
    struct program_name name;
    struct container_info container_info;
    struct agent_request agent;
    uint64_t start_ns;           // when weft first knew of the process
    bool follow;                 // its children are recorded too
    bool name_in_stacks;         // they get an outermost frame that names it
    bool asked_for;              // the user named this very process
    bool before_command;         // it is still weft's own child
    bool is_forked_without_exec; // it has started no thread since, so a libjvm that it has is only its parent's
    bool needs_entry;            // BPF samples it only with an entry in its map
};

struct profiled_process;

// Takes over `target`.
struct profiled_process *profiled_process__new(struct session *session, struct target *target,
                                               const struct process_config *config);
void profiled_process__free(struct profiled_process *profiled);

struct target *profiled_process__target(const struct profiled_process *profiled);
const struct process_config *profiled_process__config(const struct profiled_process *profiled);
bool profiled_process__is_jvm(const struct profiled_process *profiled);
// Borrowed. NULL if it has ended, or has no memory controller.
struct cgroup_memory *profiled_process__cgroup(struct profiled_process *profiled);
// For a selector's new answer.
void profiled_process__reconfigure(struct profiled_process *profiled, const struct container_info *container_info,
                                   const struct agent_request *agent);

// Whether the record is from this very program in this very process. The first one decides.
bool profiled_process__owns(struct profiled_process *profiled, const struct record *record);
void profiled_process__take(struct profiled_process *profiled, const struct record *record, const struct thread *waker);
const struct thread *profiled_process__thread(struct profiled_process *profiled, uint32_t tid, const char *os_name);
void profiled_process__thread_began(struct profiled_process *profiled, uint32_t tid);
void profiled_process__thread_ended(struct profiled_process *profiled, uint32_t tid, uint64_t time_ns);

enum poll_urgency {
    POLL_IDLE, // until something happens to it
    POLL_NORMAL,
    POLL_FAST,
};

// Acts on new mappings, walks the records that it has taken and polls the agent.
enum poll_urgency profiled_process__poll(struct profiled_process *profiled, enum retry retry, uint64_t now_ns);
// Whether it is getting ready for samples, has some that wait, or has an agent that is connecting or being stopped.
bool profiled_process__is_busy(const struct profiled_process *profiled);

// What is due before each flush, and what after a new chunk has begun.
void profiled_process__flush(struct profiled_process *profiled, uint64_t now_ns, bool end_of_chunk);
void profiled_process__begin_chunk(struct profiled_process *profiled, uint64_t now_ns);
// For when the end of some wait was lost.
void profiled_process__forget_blocked_threads(struct profiled_process *profiled, uint64_t now_ns);
// It has exited, run another program, or is no longer wanted. Work on it until it is not busy.
void profiled_process__end(struct profiled_process *profiled, uint64_t time_ns);
