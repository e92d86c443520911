// Which processes are being recorded. Follows them through fork, exec and exit, and gives each record to the subject
// that had its pid at its time.
#pragma once

#include "recorder/subject.h"

struct census;

struct census *census__new(struct wiring *wiring);
void census__free(struct census *census);

int census__add(struct census *census, pid_t pid, bool is_command, struct error *error);
void census__select(struct census *census, const struct selector *selector);
// Goes through /proc: takes in the processes that belong, and asks the selector again about those it has.
void census__scan(struct census *census);
// The same, and reads all mappings again, for when the kernel's reports were lost.
void census__recover(struct census *census);

void census__take(struct census *census, const struct arrival *arrival);
// The poller says that a process with this pid has exited.
void census__note_exit(struct census *census, pid_t pid);

// Works on the subjects that need it, which must be done before the arrivals that it has taken are released.
enum attention census__work(struct census *census, enum retry retry, uint64_t now_ns);
bool census__is_busy(const struct census *census);
// What is due about once a second.
void census__tend(struct census *census);
void census__end_all(struct census *census, uint64_t time_ns);

// Subjects in turn, then NULL.
struct subject *census__subject(const struct census *census, size_t index);
// The pid of the one process that is and will be recorded, or 0.
pid_t census__only_pid(const struct census *census);
// Whether a process was taken in from /proc since the last call. Its threads are unknown to BPF.
bool census__take_news(struct census *census);
// Whether one of those had been recorded before. BPF takes its sleepers to be known still.
bool census__take_returners(struct census *census);
