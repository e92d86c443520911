// The part of `weft doctor` that looks at one process.
#pragma once

#include <sys/types.h>

// Prints its findings. Returns the first subject that stands in the way of a CPU profile with Java frames, or NULL.
const char *doctor_examine_process(pid_t pid);
