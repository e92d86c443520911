// A JVM to attach to, and the checks that attaching is safe. It is opened afresh and shares nothing with the recording,
// so that a worker can use it.
#pragma once

#include "attach/attach_check.h"
#include "host/target.h"

// Ends a remedy. attach_check__refuse adds the library's path.
#define AGENTPATH_REMEDY "start it with -agentpath:"

// As weft's user namespace sees them.
struct identity {
    uid_t user;
    gid_t group;
};

struct attach_target {
    struct mapped_files *files;
    struct target *target;
    struct identity identity; // effective
    char socket_path[32];     // in its root
    char trigger_name[32];    // in its /tmp
};

// On failure, `check` says why.
bool attach_target__open(struct attach_target *attach_target, pid_t pid, struct attach_check *check);
void attach_target__close(struct attach_target *attach_target);

void attach_target__check(const struct attach_target *attach_target, struct attach_check *check);
// An O_PATH descriptor of its attach socket, or -errno.
int attach_target__socket(const struct attach_target *attach_target);
// An O_PATH descriptor of the next directory in the JVM's root from which it could load a library, or -1. `*next`
// starts at 0.
int attach_target__library_dir(const struct attach_target *attach_target, size_t *next, const char **path);

enum answer { UNKNOWN, NO, YES };

// Whether attach is disabled, from the contents of a JVM's hsperfdata file.
enum answer counters_say_disabled(const uint8_t *counters, size_t size);

// Sets the check, and returns false.
PRINTF_LIKE(4)
bool attach_check__refuse(struct attach_check *check, enum attach_status attach_status, const char *remedy,
                          const char *format, ...);
#define impossible(check, ...) attach_check__refuse(check, ATTACH_IMPOSSIBLE, __VA_ARGS__)
