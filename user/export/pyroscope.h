// Sends the repository's finished chunks to Pyroscope, on a thread of its own. The repository is its only queue,
// and a push cursor there lets the next daemon go on where this one stopped.
#pragma once

#include "http/http_client.h"
#include "repository/repository.h"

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

struct pyroscope;

// Checks the options, which it borrows.
int pyroscope__new(const struct push_options *options, struct pyroscope **result, struct error *error);
int pyroscope__start(struct pyroscope *pyroscope, struct repository *repository, struct error *error);
// Gives what is waiting a few seconds, unless the server is failing.
void pyroscope__free(struct pyroscope *pyroscope);

struct push_totals pyroscope__totals(const struct pyroscope *pyroscope);
