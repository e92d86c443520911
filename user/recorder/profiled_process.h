// One program in one process, for as long as it is recorded. It keeps the process's name, threads and mappings up to
// date, and passes every call on to the process's sources.
#pragma once

#include "recorder/source.h"

struct profiled_process;

// Takes over `target`.
struct profiled_process *profiled_process__new(struct session *session, struct target *target,
                                               const struct process_config *config);
void profiled_process__free(struct profiled_process *profiled);

struct target *profiled_process__target(const struct profiled_process *profiled);
const struct process_config *profiled_process__config(const struct profiled_process *profiled);
bool profiled_process__is_jvm(const struct profiled_process *profiled);
// As process_state__cgroup.
struct cgroup_memory *profiled_process__cgroup(struct profiled_process *profiled);
// For when the process has moved to another cgroup, or its pod's name or annotations have become known.
void profiled_process__reconfigure(struct profiled_process *profiled, const struct container_info *container_info,
                                   const struct agent_request *agent);

// Whether the record is from this very program in this very process, and not from another holder of its pid. The first
// sample is taken to be, and later records are compared with that one.
bool profiled_process__owns(struct profiled_process *profiled, const struct record *record);
void profiled_process__take(struct profiled_process *profiled, const struct record *record, const struct thread *waker);
const struct thread *profiled_process__thread(struct profiled_process *profiled, uint32_t tid, const char *os_name);
void profiled_process__thread_began(struct profiled_process *profiled, uint32_t tid);
void profiled_process__thread_ended(struct profiled_process *profiled, uint32_t tid, uint64_t time_ns);

// These four are those of source_ops, over all sources.
enum poll_urgency profiled_process__poll(struct profiled_process *profiled, enum retry retry, uint64_t now_ns);
bool profiled_process__is_busy(const struct profiled_process *profiled);
void profiled_process__flush(struct profiled_process *profiled, uint64_t now_ns, bool end_of_chunk);
void profiled_process__begin_chunk(struct profiled_process *profiled, uint64_t now_ns);

// The process has exited, run another program, or is no longer wanted. Go on polling it until it is not busy.
void profiled_process__end(struct profiled_process *profiled, uint64_t time_ns);
