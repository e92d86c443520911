// Readies a command line, so that the JVMs that it starts have exact debug information and, if asked, the agent.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "link/request.h"

struct launch;

int launch__new(char *const *command, const struct agent_request *request, struct launch **result, struct error *error);
// In the child, after its ids are set: replaces it with the command. Returns only on failure, with -errno.
int launch__exec(const struct launch *launch);
// Never takes away what a JVM of the command may still need in order to start.
void launch__free(struct launch *launch);
