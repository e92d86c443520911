// Loads the agent into a running HotSpot JVM, through its attach socket and from outside its namespaces.
#pragma once

#include <stdatomic.h>

#include "attach/attach_check.h"

// Blocks, so it is for a worker. `pidfd` holds the process that is meant. Returns a descriptor of the agent's channel,
// whether the agent was there or had to be loaded; otherwise -1, and `check` says why. Once `cancelled` is set it
// begins nothing new.
int attach(pid_t pid, int pidfd, const atomic_bool *cancelled, struct attach_check *check);

// What the JVM's reply to the request to load means, given that no agent has come of it. Changes `reply`. Returns
// whether the JVM says that it has loaded the agent.
bool attach_explain(char *reply, struct attach_check *check);
