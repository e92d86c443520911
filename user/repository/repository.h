// The daemon's JFR repository: a directory of chunks, bounded by size and age, which the JDK's EventStream can follow
// as it grows. To that reader all the chunks are one recording, so constant-pool ids and ticks must continue from one
// run of the daemon to the next.
#pragma once

#include "jfr/chunk_sink.h"
#include "recorder/death.h"

#define MIN_REPOSITORY_BYTES (256 * KIB)

struct repository_limits {
    uint64_t bytes, age_ns;
    uint64_t incident_bytes, incident_age_ns; // for the chunks that incidents pin, which are a part of `bytes`
};

// The ids and clock offsets with which a new recording continues the repository. See recorder_options for the fields.
struct continuation {
    uint32_t first_id;
    int64_t epoch_offset_ns, tick_shift_ns;
};

enum eviction { EVICTED_BY_SIZE, EVICTED_BY_AGE, EVICTED_BY_FULL_DISK, EVICTION_COUNT };

struct repository_state {
    uint64_t bytes, chunks;
    uint64_t pinned_bytes;
    uint64_t oldest_ns;   // the start of the oldest chunk, since 1970, apart from those that only incidents keep; or 0
    uint64_t finished_ns; // the start of the newest finished chunk
    uint64_t evictions[EVICTION_COUNT];
    uint64_t deaths[DEATH_CAUSE_COUNT];
    uint64_t last_flush_ns; // when the last flush arrived, by clock_now_ns
};

// Lets an exporter learn how many chunks were evicted before it came to them.
struct repository_reader {
    _Atomic uint64_t read_ns;        // set by the reader: the start of the last chunk that it has opened
    _Atomic uint64_t evicted_unread; // counted by the repository
};

struct repository;

// Creates the directory if necessary, locks it, and finishes any chunk that an earlier daemon left open.
int repository__open(const char *path, struct repository_limits limits, struct repository **result,
                     struct error *error);
void repository__free(struct repository *repository);

// Call it before the recording starts. `reader` is borrowed until the recording ends.
void repository__add_reader(struct repository *repository, struct repository_reader *reader);

// Returns the sink that writes to the repository, for one recording at a time. Closing it leaves the repository open.
struct chunk_sink *repository__chunk_sink(struct repository *repository);
// `epoch_offset_ns` is the host's. It is kept, unless the next chunk would then start before the last one ended.
struct continuation repository__continuation(const struct repository *repository, uint64_t now_ns,
                                             int64_t epoch_offset_ns);

// These three are safe on any thread. The descriptor is borrowed.
// A death, whose times count from 1970, becomes an incident with the flush that has its last events.
void repository__add_death(struct repository *repository, const struct death *death);
struct repository_state repository__state(struct repository *repository);
int repository__dir(const struct repository *repository);
