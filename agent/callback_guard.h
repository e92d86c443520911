// Keeps a session's tables alive while callbacks use them. The JVM may still run a callback after its event has been
// turned off, so each passes the gate first.
#pragma once

#include <stdbool.h>

#include "agent/protocol.h"

// What the session was asked for, within the agent's own limits. Constant while the gate is open.
extern struct wire_request request;

// By the agent's thread.
void callback_guard__open(void);
// Returns when the last callback has left.
void callback_guard__close(void);

// False if there is no session, and for the agent's own thread, whose doings are not the application's.
bool callback_guard__enter(void);
void callback_guard__leave(void);

// Inside the gate.
uint32_t current_tid(void);
