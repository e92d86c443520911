// Keeps one target's slow memory or files from blocking the main thread, which records all targets.
//
// A read of another process can sleep without limit, on swap, FUSE, NFS, userfaultfd or that process's mmap lock, and
// only SIGKILL interrupts it. Handing each read to a worker would cost two context switches, several times as much as
// the read. So the main thread makes the call itself, but on a second stack. If a watchdog thread finds
// it asleep there for too long, the watchdog switches to the main stack and carries on as the main thread, as if the
// call had failed. The blocked thread becomes a spare watchdog when its call returns.
//
// Code on the main thread must therefore hold no lock across such a call, and rely on no thread-local state.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A stall budget: a token bucket for the time that one resource, such as a target's memory, may block the main thread.
// It allows a burst of about 50 ms, and then a tenth of the time. When the budget runs out, the call is abandoned and
// the resource is paused: further calls are refused for half a second, and until the abandoned call has returned.
struct stalls;

struct stalls *stalls__new(void);
void stalls__free(struct stalls *stalls);
// This function and the next accept NULL, for a resource that is never slow.
bool stalls__is_paused(const struct stalls *stalls);
// Returns how many calls on this budget were abandoned or refused.
uint64_t stalls__failures(const struct stalls *stalls);

// Makes the calling thread the main thread, unless there is one already. Before that, and on other threads,
// watchdog_call calls its function directly.
void watchdog_start(void);

// Calls `run(argument)` and returns true, or returns false if the call was refused or abandoned. After false, the
// caller no longer owns `argument`: it goes to `discard`, at once or on another thread when `run` returns. So `run` may
// use only what `argument` owns, except that it may read through a borrowed descriptor. A call whose `stalls` is NULL
// is never refused.
bool watchdog_call(struct stalls *stalls, void (*run)(void *), void (*discard)(void *), void *argument);

// Like file_close, for a target's file: on FUSE and NFS, close() waits for the server.
void watchdog_close(int *fd);
