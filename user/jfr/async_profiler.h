// Interprets async-profiler's settings. It writes CPU, wall-clock and perf-event samples alike as jdk.ExecutionSample,
// and only its settings tell which they are and what each weighs.
#pragma once

#include "model/event.h"

// All zero until settings are read. Only the first chunk of a recording has them.
struct async_settings {
    char event[256];            // as its option has it: cpu, wall, page-faults, a method; empty if unknown
    uint64_t interval, wall_ns; // 0 for its default
    uint64_t malloc_interval;   // 0 if every call is recorded
    bool has_wall_beside;       // the wall clock is sampled besides `event`
};

void async_settings__learn(struct async_settings *settings, const char *name, const char *value);
uint64_t async_settings__wall_ns(const struct async_settings *settings);
// Sets the kind, name and weight of an execution sample. `marks_wall` says that the sample's thread state is one that
// this version of async-profiler gives only to wall-clock samples.
void async_settings__classify(const struct async_settings *settings, struct dictionary *dict, bool marks_wall,
                              struct event *sample);
