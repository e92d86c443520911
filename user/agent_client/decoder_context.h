// Context for decoding the agent's records: the clock offset, tid translation and the event sink. Tests fill one in by
// hand.
#pragma once

#include <sys/types.h>

#include "attach/request.h"
#include "host/memory.h"
#include "model/process_sink.h"

struct unwinder;

struct decoder_context {
    struct process_sink *emitter;
    struct agent_request request;
    int64_t clock_offset_ns; // how far the JVM's time namespace is ahead
    struct memory memory;
    uint32_t stack_base_offset, stack_size_offset; // as in wire_header
    bool names_virtual_threads;                    // WIRE_VIRTUAL_THREADS is granted
    bool has_spans;                                // so is WIRE_SPANS
    struct unwinder *unwinder;                     // for copies of stacks; borrowed, or NULL

    // Translates a tid from the JVM's PID namespace to weft's. Returns 0 if the thread is gone.
    pid_t (*outer_tid)(void *context, pid_t inner_tid);
    void (*forget_tid)(void *context, pid_t tid); // of a thread that has ended
    void *context;
};
