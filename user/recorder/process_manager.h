// Which processes are being recorded. Follows them through fork, exec and exit, and gives each record to the profiled
// process that had its pid at its time.
#pragma once

#include "recorder/profiled_process.h"

struct process_manager;

struct process_manager *process_manager__new(struct session *session);
void process_manager__free(struct process_manager *manager);

int process_manager__add(struct process_manager *manager, pid_t pid, bool is_command, struct error *error);
void process_manager__select(struct process_manager *manager, const struct selector *selector);
// Goes through /proc: takes in the processes that belong, and asks the selector again about those it has.
void process_manager__scan(struct process_manager *manager);
// The same, and reads all mappings again, for when the kernel's reports were lost.
void process_manager__recover(struct process_manager *manager);

void process_manager__take(struct process_manager *manager, const struct timed_record *timed);
// The poller says that a process with this pid has exited.
void process_manager__note_exit(struct process_manager *manager, pid_t pid);

// Works on the profiled processes that need it, which must be done before the arrivals that it has taken are released.
enum poll_urgency process_manager__poll(struct process_manager *manager, enum retry retry, uint64_t now_ns);
bool process_manager__is_busy(const struct process_manager *manager);
// What is due about once a second.
void process_manager__tick(struct process_manager *manager);
void process_manager__end_all(struct process_manager *manager, uint64_t time_ns);

// Subjects in turn, then NULL.
struct profiled_process *process_manager__at(const struct process_manager *manager, size_t index);
// The pid of the one process that is and will be recorded, or 0.
pid_t process_manager__only_pid(const struct process_manager *manager);
// Whether a process was taken in from /proc since the last call. Its threads are unknown to BPF.
bool process_manager__take_added(struct process_manager *manager);
// Whether one of those had been recorded before. BPF takes its sleepers to be known still.
bool process_manager__take_readded(struct process_manager *manager);
