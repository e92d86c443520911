// Counts the JVMTI callbacks in flight, so that a session's tables are not freed while one uses them. The JVM may still
// run a callback after its event has been disabled, so every callback enters the guard first.
#pragma once

#include <stdbool.h>

#include "agent/protocol.h"

// The session's request, clamped to the agent's limits. Constant while the guard is open.
extern struct wire_request request;

// These two run on the agent's thread.
void callback_guard__open(void);
// Returns when the last callback has left.
void callback_guard__close(void);

// Returns false if there is no session, and on the agent's own thread, whose work is not the application's.
bool callback_guard__enter(void);
void callback_guard__leave(void);

// The calling thread's kernel id, cached. Call it inside the guard.
uint32_t current_tid(void);
