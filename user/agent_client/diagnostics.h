// The agent client's messages to the user. They go to the terminal, and into the recording as the process's settings
// and gaps.
#pragma once

#include "agent_client/live_objects.h"

struct session_start {
    uint32_t asked, implemented, granted; // wire_feature bits: by the recording, the agent's build and the JVM
    uint32_t sampler_error;
    const char *attach_refusal; // why the agent is of another build; NULL if it is this weft's own
};

// `affects` is what the recording wants of the agent, as for process_sink__open_gap.
void diagnose_no_agent(struct process_sink *emitter, const char *affects, const char *finding, const char *remedy);
// The session has begun, perhaps without some of what was asked.
void diagnose_started(struct process_sink *emitter, const struct session_start *start);
// A class of OpenTelemetry lacks a field that the agent needs.
void diagnose_unknown_library(struct process_sink *emitter);
// The JVM has virtual threads, whose parks are not recorded.
void diagnose_virtual_threads(struct process_sink *emitter);
// The agent has hooked Unsafe.park in a JVM that has async-profiler too.
void diagnose_shared_park_hook(struct process_sink *emitter);
// A JVM that should have been seen from its start was attached.
void diagnose_late_start(struct process_sink *emitter, const char *affects, uint64_t late_ns);
// At a session's end: the allocated bytes that no sample accounts for.
void diagnose_unsampled(struct process_sink *emitter, uint64_t bytes, uint64_t interval);
void diagnose_restarted(struct process_sink *emitter, const char *affects);
void diagnose_overdue(struct process_sink *emitter);
void diagnose_searched(struct process_sink *emitter, const struct wire_searched *search);
// Explains what the final heap snapshot cannot show.
void diagnose_survivors(struct process_sink *emitter, struct live_summary summary);
void diagnose_loss(struct process_sink *emitter, enum wire_loss loss, uint64_t count);
