// Names a process after its JVM's main class or jar, or else after its executable, and finds a process by that name. No
// other command-line argument is ever used.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/watchdog.h"

struct program_name {
    char text[256];
};

// `process` is a /proc/PID directory. The name is empty if the process is gone, and is just its comm if reading the
// command line times out. `stalls` is the stall budget of the process's memory, or NULL.
struct program_name program_name_of(int process, struct stalls *stalls);

// Returns the main class, module or jar from the NUL-separated arguments of a `java` command, or NULL if it is unknown.
const char *program_java_main(const char *arguments, size_t size);

// Returns whether the user's `wanted` matches `name`. A class matches without its package, and a jar without ".jar".
bool program_is_called(const char *name, const char *wanted);

// The same for a word of -p, which may also be a pid.
bool process_is_called(uint32_t pid, const char *name, const char *word);

// Finds the process that is called `wanted`. Fails unless there is exactly one.
int program_find(const char *wanted, pid_t *pid, struct error *error);
