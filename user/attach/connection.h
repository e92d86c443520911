// The collector's end of the memory that it shares with an agent. The JVM can change any of it at any moment.
#pragma once

#include <stddef.h>

#include "agent/protocol.h"
#include "attach/request.h"

struct connection {
    int fd;
    struct wire_header *header; // NULL until it is open
    uint32_t session;
    uint64_t tail;
    uint32_t asked;
};

// Looks for a channel among a process's first `max` descriptors. Returns it open, or -errno.
int connection__find(int proc, size_t max);
// Whether a collector has it that would not give it up.
bool connection__is_taken(int channel);

struct wire_request connection__request(const struct agent_request *request);

// Takes over `channel`. -EAGAIN if the agent is not ready. With -EBUSY, another collector has the agent or is owed
// it: `*holder` is the pid of the last to have it, and `channel` stays the caller's. Unless the caller `yields`, it
// then asks for the agent for as long as it keeps that open.
int connection__open(struct connection *connection, int channel, bool yields, uint32_t *holder);
// Whether another collector asks for the agent.
bool connection__is_wanted(const struct connection *connection);
// The agent sees that its collector has gone.
void connection__close(struct connection *connection);

// Takes up the session that began with the JVM, if that is just what is wanted, and otherwise asks for a new one.
void connection__begin(struct connection *connection, const struct agent_request *request);
// Whether the agent has begun that session. From then on, records can be read.
bool connection__has_begun(struct connection *connection);
bool connection__began_with_jvm(const struct connection *connection);
void connection__ring(struct connection *connection);
void connection__ask(struct connection *connection, struct wire_stack_request stack_request);

// Copies the next record, of WIRE_MAX_RECORD_BYTES at the most. Returns its size, 0 if there is none, or -EBADMSG.
int connection__read(struct connection *connection, void *into);
