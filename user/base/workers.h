// A thread pool for work that is too slow for the main thread. Jobs start in the order of submission, and their
// completion callbacks run on the thread that owns the pool. Only that thread may call the workers__ functions.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

struct workers;

// Threads are started on demand, with every signal blocked. `wake_fd` is an eventfd that is signalled whenever a job
// finishes, or -1.
struct workers *workers__new(const char *name, size_t max_threads, size_t max_jobs, int wake_fd);
// For jobs that read a target's memory or files, and so may block for ever. A thread that has used no CPU for a quarter
// of a second stops counting towards `max_threads`, so that other jobs can run. workers__reap checks for that.
void workers__replace_stalled(struct workers *workers);
// Waits for all jobs and calls their `done`, then frees the pool.
void workers__free(struct workers *workers);

// Queues `run` for a worker. Afterwards workers__reap calls `done`, unless it is NULL. Returns false if the queue is
// full or no thread can be started.
bool workers__submit(struct workers *workers, void (*run)(void *), void (*done)(void *), void *argument);
// Calls `done` for the jobs that have run, and returns how many.
size_t workers__reap(struct workers *workers);
// Reaps until no job is left.
void workers__drain(struct workers *workers);
// Like workers__drain, but gives up and returns false once every running job has been blocked for two seconds. Then
// neither the pool nor anything that those jobs use may be freed.
bool workers__drain_unless_stalled(struct workers *workers);
// Jobs submitted and not yet reaped.
size_t workers__pending(const struct workers *workers);

// Starts a thread with all signals blocked, since the main thread reads them from a signalfd. Returns 0 or -errno.
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
