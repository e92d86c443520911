// A process that removes what an attach has put into a JVM's directories, should weft be killed before it can.
#pragma once

#include <sys/types.h>

struct cleanup_helper {
    pid_t pid; // negative if none could be started, which is no reason not to attach
    int lifeline;
};

// Once weft is gone, calls `clean` as the user that this thread now is. It runs in a copy of a process with threads,
// so it may make system calls and nothing else. No descriptor but `dir` is open there.
struct cleanup_helper cleanup_helper__start(int dir, void (*clean)(int dir, const void *context), const void *context);
void cleanup_helper__stop(struct cleanup_helper *helper);
