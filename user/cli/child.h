// Runs the COMMAND of `weft record`. The child is forked early and blocks before its exec, so that it can be recorded
// from its first instruction. It runs as the sudo user, with weft's original standard streams, limits and signal mask.
#pragma once

#include <sys/types.h>

#include "attach/request.h"
#include "base/error.h"

struct child;

// Call it before weft starts threads, blocks signals or changes its limits. With `keep_stdout`, the command's standard
// output is redirected to standard error, because the recording goes to standard output.
int child__new(char *const *command, const struct agent_request *agent, bool keep_stdout, struct child **result,
               struct error *error);
// A child that was never released exits without running the command.
void child__free(struct child *child);
pid_t child__pid(const struct child *child);

// Lets the child exec, and waits until it has. Returns -ENOENT if there is no such command.
int child__release(struct child *child, struct error *error);
// Returns whether the child has exited. If so, `status` is its exit status as a shell would report it.
bool child__exited(struct child *child, int *status);
void child__signal(const struct child *child, int number);
