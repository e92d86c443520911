// Reads what the agent sends during its sessions: drains the ring through a decoder, and polls the counters in the
// channel's header. It outlives a session, so that live objects can still be reported after the JVM has died.
#pragma once

#include "agent_client/decoder.h"
#include "agent_client/stack_requests.h"
#include "attach/connection.h"

struct session_reader {
    struct decoder_context *context;
    const struct target_view *target;
    struct decoder *decoder;               // of the latest session, or NULL
    struct stack_requests *stack_requests; // NULL unless the agent supplies Java stacks
    uint8_t *batch;                        // private copies of records
    bool is_filling;                       // the ring fills too fast for the usual time between polls
    bool awaits_root_search;
    double growth_bytes; // a token bucket: how much more the agent's records may add to the dictionary
    uint64_t polled_ns, counted_ns, fast_poll_until_ns, pause_started_ns;
    uint64_t losses[WIRE_LOSS_COUNT]; // already reported
    uint64_t heap_used, heap_committed;
};

// Borrows `context` and `target`. The reader must not move afterwards.
void session_reader__init(struct session_reader *reader, struct decoder_context *context,
                          const struct target_view *target);
void session_reader__destroy(struct session_reader *reader);

// Starts on a session that the agent has begun. The live objects of an earlier session are counted as lost.
void session_reader__begin(struct session_reader *reader, const struct wire_header *header);
// Passes on the samples that still wait for Java stacks.
void session_reader__end(struct session_reader *reader);
// Drops the latest session's live objects and threads.
void session_reader__forget(struct session_reader *reader);

// Decodes records for a limited time, which is longer if the session `is_over`. Returns 0 when the ring is empty, 1 if
// records are left, or -EBADMSG.
int session_reader__drain(struct session_reader *reader, struct connection *connection, bool is_over);
// Reads the heap's size, and the loss counters once a second and at the `last` call of a session.
void session_reader__read_counters(struct session_reader *reader, struct wire_header *header, uint64_t now_ns,
                                   bool last);
