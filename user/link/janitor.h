// A process that removes what an attach has put into a JVM's folders, should weft be killed before it can.
#pragma once

#include <sys/types.h>

struct janitor {
    pid_t pid; // negative if none could be started, which is no reason not to attach
    int lifeline;
};

// Once weft is gone, calls `clean` as the user that this thread now is. It runs in a copy of a process with threads,
// so it may make system calls and nothing else. No descriptor but `folder` is open there.
struct janitor janitor__start(int folder, void (*clean)(int folder, const void *context), const void *context);
void janitor__dismiss(struct janitor *janitor);
