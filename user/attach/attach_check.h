// Checks whether a JVM has the agent or could be attached to. It only reads: nothing is signalled, written or connected
// to.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum attach_status {
    ATTACH_NEEDLESS, // the agent is there, and free
    ATTACH_BUSY,     // it is there, and another recording has it
    ATTACH_POSSIBLE,
    ATTACH_TOO_EARLY, // the JVM is still starting
    ATTACH_IMPOSSIBLE,
};

struct attach_check {
    enum attach_status attach_status;
    bool may_pass; // it is impossible only for now
    // Both read well after "pid 4121: ". The remedy is empty if there is nothing to do.
    char finding[256];
    char remedy[512];
};

// Blocks for as long as it takes to read libjvm. Safe on any thread.
void attach_check(pid_t pid, struct attach_check *check);
