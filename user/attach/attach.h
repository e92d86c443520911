// Loads the agent into a running HotSpot JVM, through its attach socket and from outside its namespaces.
#pragma once

#include <stdatomic.h>

#include "attach/attach_check.h"
#include "attach/channel_set.h"

// Loads this weft's agent unless the JVM has it, and fills `channels` with those of all the JVM's agents. If this
// weft's own is not among them, `check` says why. Blocks, so call it on a worker. `pidfd` guards against pid reuse.
// Once `cancelled` is set, no new step is begun.
void attach(pid_t pid, int pidfd, const atomic_bool *cancelled, struct channel_set *channels,
            struct attach_check *check);

// What an attach is to bring about.
struct attach_goal {
    const char *options;                         // for Agent_OnAttach
    bool (*is_reached)(void *context, int proc); // given the JVM's /proc directory; also called last of all
    void *context;
};

// As attach, for any use of the agent's library.
void attach_with(pid_t pid, int pidfd, const atomic_bool *cancelled, struct attach_goal goal,
                 struct attach_check *check);

// Sets `check` to what the JVM's reply to a load request means if no agent is found afterwards. Changes `reply`.
// Returns whether the JVM says that it has loaded the agent.
bool attach_explain(char *reply, struct attach_check *check);
