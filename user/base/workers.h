// Threads for what is too slow for the one that owns the profile. Jobs start in the order of submission.
// All functions are for the owning thread.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

struct workers;

// Threads are started as they are needed, with every signal blocked. `wake_fd` is an eventfd that is bumped
// whenever a job has run, or -1.
struct workers *workers__new(const char *name, size_t max_threads, size_t max_jobs, int wake_fd);
// For jobs that read a target's memory or files, which may never answer. A thread that has not run for a quarter of a
// second no longer counts towards `max_threads`, so the other jobs go on. That is checked in workers__reap.
void workers__replace_stalled(struct workers *workers);
// Waits for all jobs and calls their `done`.
void workers__free(struct workers *workers);

// `run` is called on a worker; then `done`, unless NULL, from workers__reap. False if the queue is full.
bool workers__submit(struct workers *workers, void (*run)(void *), void (*done)(void *), void *argument);
// Calls `done` for the jobs that have run, and returns how many.
size_t workers__reap(struct workers *workers);
// Reaps until no job is left.
void workers__drain(struct workers *workers);
// The same, but returns false once every job that is under way has been asleep for two seconds. Then neither the
// workers nor anything that those jobs use may be freed.
bool workers__drain_unless_stalled(struct workers *workers);
// Jobs submitted and not yet reaped.
size_t workers__pending(const struct workers *workers);

// Starts a thread that takes no signals, since the main thread reads them from a signalfd. Returns 0 or -errno.
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
