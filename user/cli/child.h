// The COMMAND of `weft record`. It is forked at once and held back, so that it can be recorded from its first
// instruction. It runs as the user behind sudo, with weft's own standard streams, limits and signal mask.
#pragma once

#include <sys/types.h>

#include "attach/request.h"
#include "base/error.h"

struct child;

// Call it before weft has threads, blocks signals or changes its limits.
// With `keep_stdout` the command's standard output goes to standard error, since the recording has the real one.
int child__new(char *const *command, const struct agent_request *agent, bool keep_stdout, struct child **result,
               struct error *error);
// One that was never released ends without having run anything.
void child__free(struct child *child);
pid_t child__pid(const struct child *child);

// Lets it go, and waits for its exec. -ENOENT if there is no such command.
int child__release(struct child *child, struct error *error);
// Whether it has exited. If so, `status` is its status as a shell gives it.
bool child__exited(struct child *child, int *status);
void child__signal(const struct child *child, int number);
