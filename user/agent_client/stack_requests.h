// For --java-stacks=agent: holds BPF samples until the agent has supplied their Java frames, and then joins the two.
#pragma once

#include "agent_client/decoder.h"
#include "bpf/records.h"
#include "host/target.h"

#define MARKER_BIASED "[safepoint-biased]" // outside the Java frames that the agent took after the sample

struct stack_requests;

// Borrows both.
struct stack_requests *stack_requests__new(struct process_sink *emitter, const struct target_view *target);
// Passes on the samples that still wait, as they are.
void stack_requests__free(struct stack_requests *stack_requests);

// Takes over a sample for `sink`. Returns the serial number of a stack request to send to the agent, or 0 if none is
// needed.
uint32_t stack_requests__add(struct stack_requests *stack_requests, const struct event *sample,
                             const struct snapshot *snapshot, struct event_sink sink);
void stack_requests__answer(struct stack_requests *stack_requests, const struct java_stack *stack);
// Passes on, as they are, the samples that have waited too long.
void stack_requests__expire(struct stack_requests *stack_requests, uint64_t now_ns);
