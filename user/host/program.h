// What to call a process: a JVM's main class or jar, or else its program. No other argument is ever taken.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/watchdog.h"

struct program_name {
    char text[256];
};

// From a process's /proc directory. Empty if it is gone, and only the kernel's short name if its memory, which has the
// arguments, does not answer. `stalls` is that memory's account, or NULL.
struct program_name program_name_of(int process, struct stalls *stalls);

// The main class, module or jar in the arguments of a `java` command, each ended by NUL; NULL if they do not say.
const char *program_java_main(const char *arguments, size_t size);

// Whether a person who says `wanted` means `name`: a class may go without its package, a jar without ".jar".
bool program_is_called(const char *name, const char *wanted);

// The one process that is called `wanted`.
int program_find(const char *wanted, pid_t *pid, struct error *error);
