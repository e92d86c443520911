// weft's end of one agent's channel: asks for a session, and reads the ring of records. The JVM can change any of the
// shared memory at any moment, so each record is copied out before it is checked.
#pragma once

#include "attach/channel_set.h"
#include "attach/request.h"

enum connection_state {
    CONNECTION_CLOSED,
    CONNECTION_OPEN,      // no session has been asked for yet
    CONNECTION_REQUESTED, // the agent has yet to begin the session
    CONNECTION_BEGUN,     // records can be read
};

struct connection {
    enum connection_state state;
    const struct channel *channel; // borrowed
    uint32_t session;
    uint64_t tail;
    uint32_t asked; // stack requests so far
};

// The request in the protocol's form, and within the protocol's limits.
struct wire_request connection__request(const struct agent_request *request);

// The channel's set must be locked, and stay so until the connection is closed.
void connection__open(struct connection *connection, const struct channel *channel);
// Tells the agent to end the session at once. Accepts a connection that is closed.
void connection__close(struct connection *connection);

// Claims the session that began with the JVM, if it has exactly this request, and otherwise asks for a new session.
// Features that the agent's build lacks are left out.
void connection__begin(struct connection *connection, const struct agent_request *request);
// Returns true at the moment that the state becomes CONNECTION_BEGUN.
bool connection__poll_begun(struct connection *connection);
bool connection__began_with_jvm(const struct connection *connection);
// Asks the agent to take its final heap snapshot and then end the session.
void connection__stop(struct connection *connection);
void connection__request_stack(struct connection *connection, struct wire_stack_request stack_request);

// Copies the next record, of at most WIRE_MAX_RECORD_BYTES. Returns its size, 0 if there is none, or -EBADMSG.
int connection__read(struct connection *connection, void *into);
