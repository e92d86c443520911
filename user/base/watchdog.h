// Keeps one target's slow memory or files from stopping the thread that records them all.
//
// A read of another process can sleep without limit, on swap, FUSE, NFS, userfaultfd or that process's mmap lock, and
// only SIGKILL interrupts it. Handing each read to a worker would cost two context switches, several times the read.
// So the main thread makes the call itself, on a second stack. If a watchdog thread finds it asleep there for too long,
// the watchdog takes over the main stack and goes on as the main thread, from a call that has failed.
//
// Code on the main thread must therefore hold no lock across such a call, and rely on no thread-local state.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The account of what may be slow: one target's memory, say. It may keep the main thread waiting for about 50 ms, and
// then for a tenth of the time. Beyond that its call is abandoned, and it is paused: further calls are refused for half
// a second, and until that one has returned.
struct stalls;

struct stalls *stalls__new(void);
void stalls__free(struct stalls *stalls);
// These two take NULL for something that is never slow.
bool stalls__is_paused(const struct stalls *stalls);
// How many of its calls were abandoned or refused.
uint64_t stalls__failures(const struct stalls *stalls);

// Makes the calling thread the main thread, unless there is one. Until then, and on other threads, calls are just made.
void watchdog_start(void);

// Calls `run(argument)` and returns true; or returns false, and then `argument` is no longer the caller's: `discard`
// gets it, at once or on another thread when `run` has returned. So `run` may use only what `argument` owns, except
// that it may read through a borrowed descriptor. A call without `stalls` is never refused.
bool watchdog_call(struct stalls *stalls, void (*run)(void *), void (*discard)(void *), void *argument);

// As file_close, for a target's file: on FUSE and NFS, closing waits for the server.
void watchdog_close(int *fd);
