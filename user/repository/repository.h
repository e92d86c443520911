// The daemon's directory of chunks, bounded by size and age, which the JDK's EventStream can follow as it grows.
// To that reader all the chunks are one recording, so ids and ticks must go on from one run to the next.
#pragma once

#include "jfr/chunk_sink.h"

#define MIN_REPOSITORY_BYTES (256 * KIB)

struct repository_limits {
    uint64_t bytes, age_ns;
};

// Where a new recording takes up. The fields are those of recorder_options.
struct continuation {
    uint32_t first_id;
    int64_t epoch_offset_ns, tick_shift_ns;
};

enum eviction { EVICTED_BY_SIZE, EVICTED_BY_AGE, EVICTED_BY_FULL_DISK, EVICTION_COUNT };

struct repository_state {
    uint64_t bytes, chunks;
    uint64_t oldest_ns;   // since 1970; 0 if there is no chunk
    uint64_t finished_ns; // the start of the newest chunk that was finished
    uint64_t evictions[EVICTION_COUNT];
    uint64_t last_flush_ns; // when one last arrived, by base/clock.h
};

// Lets an exporter learn how many chunks were evicted before it came to them.
struct repository_reader {
    _Atomic uint64_t read_ns;        // set by the reader: the start of the last chunk that it has opened
    _Atomic uint64_t evicted_unread; // counted by the repository
};

struct repository;

// Creates the directory if need be, locks it, and seals what an earlier daemon left unfinished.
int repository__open(const char *path, struct repository_limits limits, struct repository **result,
                     struct error *error);
void repository__free(struct repository *repository);

// Call it before the recording starts. `reader` is borrowed until the recording ends.
void repository__add_reader(struct repository *repository, struct repository_reader *reader);

// For one recording at a time. Closing the destination leaves the repository open.
struct chunk_sink *repository__chunk_sink(struct repository *repository);
// `epoch_offset_ns` is the host's, which is kept unless that would take the repository back in time.
struct continuation repository__continuation(const struct repository *repository, uint64_t now_ns,
                                             int64_t epoch_offset_ns);

// These are safe on any thread. The descriptor is borrowed.
struct repository_state repository__state(struct repository *repository);
int repository__dir(const struct repository *repository);
