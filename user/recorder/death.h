// The abnormal end of a JVM, as far as the kernel tells of it.
#pragma once

#include "host/container_info.h"

struct death {
    pid_t pid;
    struct program_name program;
    struct container_info container_info;
    uint64_t start_ns, time_ns; // when the process began, and when it died
    uint64_t last_event_ns;     // its last live objects are dated a little after its death
    int status;                 // as wait gives it
    bool is_oom_victim;
};

enum death_cause {
    DEATH_BY_OOM_KILL,
    DEATH_BY_CRASH,  // a signal that dumps core, as HotSpot raises after a fatal error
    DEATH_BY_KILL,   // SIGKILL from an unknown sender
    DEATH_BY_STATUS, // an exit with a status that means failure
    DEATH_CAUSE_COUNT,
    NO_DEATH = DEATH_CAUSE_COUNT, // it succeeded, or was asked to stop and did
};

struct death_listener {
    void (*take)(void *context, const struct death *death);
    void *context;
};

enum death_cause death__cause(const struct death *death);

struct death_phrase {
    char text[64];
};

// "OOM-killed by the kernel", "exited with status 3".
struct death_phrase death__phrase(const struct death *death);
