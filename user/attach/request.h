// What a recording asks of the agent.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_ALLOCATION_INTERVAL (512ULL * 1024)
#define DEFAULT_LIVE_OBJECTS 65536
#define DEFAULT_METHOD_ID_BYTES (32ULL << 20)

struct agent_request {
    bool allocations;
    bool leaves_allocations; // uprobes sample them, so they are no reason to load the agent
    bool live;
    uint64_t allocation_interval; // mean bytes between samples, for either
    uint32_t live_objects;        // the most to track
    bool live_gc;
    uint64_t live_roots_ns; // the time limit of the search for roots; 0 for no search
    bool locks;
    uint64_t lock_ns;  // the least wait to record
    bool leaves_locks; // BPF records the locks, so they are no reason to load the agent
    bool java_stacks;
    bool no_spans; // do not read OpenTelemetry's spans
    uint32_t max_frames;
    uint64_t method_id_bytes;    // the most that the JVM may come to keep for the agent's stacks
    bool malloc_hooks;           // for a launched JVM; they are no part of a session of the agent
    bool from_start;             // weft launched the JVMs, so the recording should cover their whole lives
    bool spares_virtual_threads; // nobody chose this JVM by name, so if it has virtual threads, leave it alone
    bool yields;                 // give the agent up to any recording that does not yield, while that one runs
};

static inline bool agent_request__locks(const struct agent_request *request)
{
    return request->locks && !request->leaves_locks;
}

static inline bool agent_request__any(const struct agent_request *request)
{
    return (request->allocations && !request->leaves_allocations) || request->live || agent_request__locks(request) ||
           request->java_stacks;
}
