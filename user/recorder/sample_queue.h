// One process's records on their way from the ring to events. They are walked where they lie, all at once; only one
// that must wait for a file to load is copied.
#pragma once

#include "agent_client/agent_client.h"
#include "recorder/offcpu_tracker.h"
#include "recorder/session.h"

struct sample_queue;

// Borrows them all.
struct sample_queue *sample_queue__new(struct session *session, struct process_sink *emitter, struct unwinder *unwinder,
                                       struct offcpu_tracker *tracker);
void sample_queue__free(struct sample_queue *queue);

// `record` is borrowed until sample_queue__walk. `waker` is for a wait, and may be NULL.
void sample_queue__add(struct sample_queue *queue, const struct record *record, const struct thread *waker);

enum retry {
    RETRY_IF_DUE, // those that wait are tried again now and then
    RETRY_NOW,    // something has been loaded
    RETRY_LAST,
};

// Walks and emits. `client` is the agent that supplies Java frames, or NULL. Returns whether any record still waits.
bool sample_queue__walk(struct sample_queue *queue, struct agent_client *client, enum retry retry, uint64_t now_ns);
// How far below its TLS pointer a pthread's stack has been seen to end; 0 if unknown.
uint64_t sample_queue__tls_gap(const struct sample_queue *queue);
