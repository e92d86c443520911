// The part of `weft doctor` that checks one process.
#pragma once

#include <sys/types.h>

// Prints the findings. Returns the topic of the first one that prevents a CPU profile with Java frames, or NULL.
const char *doctor_examine_process(pid_t pid);
