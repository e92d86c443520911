// One process's records on their way from the ring to events. They are walked where they lie, all at once; only one
// that must wait for a file to load is copied.
#pragma once

#include "link/link.h"
#include "recorder/sleepers.h"
#include "recorder/wiring.h"

struct batch;

// Borrows them all.
struct batch *batch__new(struct wiring *wiring, struct feed *feed, struct unwinder *unwinder,
                         struct sleepers *sleepers);
void batch__free(struct batch *batch);

// `record` is borrowed until batch__walk. `waker` is for a wait, and may be NULL.
void batch__add(struct batch *batch, const struct record *record, const struct thread *waker);

enum retry {
    RETRY_IF_DUE, // those that wait are tried again now and then
    RETRY_NOW,    // something has been loaded
    RETRY_LAST,
};

// Walks and emits. `link` is the agent that supplies Java frames, or NULL. Returns whether any record still waits.
bool batch__walk(struct batch *batch, struct link *link, enum retry retry, uint64_t now_ns);
// How far below its TLS pointer a pthread's stack has been seen to end; 0 if unknown.
uint64_t batch__tls_gap(const struct batch *batch);
