// The BPF records of one process that are still to be unwound and turned into events. They are unwound in one batch, in
// place in the ring buffer. Only a record that must wait for an ELF file to load is copied out.
#pragma once

#include "agent_client/agent_client.h"
#include "recorder/lock_tracker.h"
#include "recorder/offcpu_tracker.h"
#include "recorder/pin_tracker.h"
#include "recorder/source.h"
#include "recorder/thread_names.h"

struct sample_queue;

// Borrows all arguments. `locks` may be NULL.
struct sample_queue *sample_queue__new(struct session *session, struct process_sink *emitter, struct unwinder *unwinder,
                                       struct offcpu_tracker *tracker, struct lock_tracker *locks,
                                       struct thread_names *names, struct pin_tracker *pins);
void sample_queue__free(struct sample_queue *queue);

// The stacks of native allocations go to the table in `*blocks`, whenever there is one.
void sample_queue__send_mallocs(struct sample_queue *queue, struct native_blocks *const *blocks);

// Events get their spans from `*spans`, whenever there is one.
void sample_queue__use_spans(struct sample_queue *queue, struct span_source *const *spans);

// `record` is borrowed until sample_queue__walk, unless it is to be copied. `waker` is for a wait, and may be NULL.
void sample_queue__add(struct sample_queue *queue, const struct record *record, const struct thread *waker, bool copy);

// Unwinds the records and emits their events. `client` is the agent that supplies Java frames, or NULL. Returns whether
// any record still waits.
bool sample_queue__walk(struct sample_queue *queue, struct agent_client *client, enum retry retry, uint64_t now_ns);
// How far below its TLS pointer a pthread's stack has been seen to end; 0 if unknown.
uint64_t sample_queue__tls_gap(const struct sample_queue *queue);
