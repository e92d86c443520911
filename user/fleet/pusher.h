// Sends the repository's finished chunks to Pyroscope, on a thread of its own. The repository is its only queue,
// and a bookmark there lets the next daemon go on where this one stopped.
#pragma once

#include "fleet/errand.h"
#include "fleet/repository.h"

struct push_options {
    struct server server;
    const char *tenant; // or NULL
    const char *node;
    ARRAY(const char *) labels; // KEY=VALUE
};

struct push_totals {
    uint64_t sent, retried, rejected; // uploads
    uint64_t dropped;                 // chunks that were evicted first, or could not be read
    uint64_t done_ns;                 // the start of the last chunk that was dealt with
};

struct pusher;

// Checks the options, which it borrows.
int pusher__new(const struct push_options *options, struct pusher **result, struct error *error);
int pusher__start(struct pusher *pusher, struct repository *repository, struct error *error);
// Gives what is waiting a few seconds, unless the server is failing.
void pusher__free(struct pusher *pusher);

struct push_totals pusher__totals(const struct pusher *pusher);
