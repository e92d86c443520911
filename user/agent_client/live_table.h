// The inside of struct live_objects. live_objects.c keeps the table up to date, and live_snapshots.c reports from it.
#pragma once

#include "agent_client/live_objects.h"
#include "base/array.h"
#include "base/map.h"

#define SITE_BYTES_BUDGET (32 * MIB) // beyond it the agent is asked to thin; at twice that, new sites are refused

// An allocation site: one stack and one class.
struct site {
    const struct stack *stack; // held
    const struct type *type;   // held
    uint32_t tracked;
    uint64_t dead_samples, dead_lifetime_ns; // not yet reported
    double reported_bytes;                   // readers assume this value until the next report
    // As of the last heap snapshot.
    uint64_t samples;
    double bytes, objects;
};

struct live_object {
    struct site *site;           // NULL in an empty slot
    const struct thread *thread; // held
    struct root_path *path;
    uint64_t id, allocated_ns, size, weight;
    struct wire_progress progress;
    int32_t array_length;
    float chance;
    uint8_t rank, level;
    bool skips_young;
};

struct live_objects {
    const struct decoder_context *decoding;
    ARRAY(struct live_object) slots;
    struct map sites;
    size_t count, paths, path_bytes;
    size_t site_bytes, occupied_bytes; // of all sites, and of those with objects
    struct map name_uses;              // by frame or class
    size_t name_bytes;
    uint8_t level;
    uint32_t limit;
    uint64_t path_ids;
    struct wire_swept swept;
    bool has_new_sweep, is_partial;
    uint32_t reported_wholly_examined_pauses;
    bool reported_whole_heap;
    double scale; // of all weights, as of the last heap snapshot
    uint64_t reported_ns;
};

// The caller removes it from `sites`.
void live_objects__free_site(struct live_objects *live_objects, struct site *site);
