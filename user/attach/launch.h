// Prepares the command of `weft record -- COMMAND`, so that the JVMs that it starts have exact debug information
// (-XX:+DebugNonSafepoints) and, where that is safe, the agent.
#pragma once

#include <sys/types.h>

#include "attach/launcher.h"
#include "attach/request.h"
#include "base/error.h"

struct launch;

// May fork, so call it before weft has threads.
int launch__new(char *const *command, const struct agent_request *request, become_function *become,
                struct launch **result, struct error *error);
// In the child, after its ids are set: replaces it with the command. Returns only on failure, with -errno.
int launch__exec(const struct launch *launch);
// Leaves the agent's file in place, since a JVM of the command may still need it in order to start.
void launch__free(struct launch *launch);
