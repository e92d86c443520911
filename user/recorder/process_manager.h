// Decides which processes are recorded, follows them through fork, exec and exit, and routes each BPF record to the
// program that had its pid at its time.
#pragma once

#include "recorder/profiled_process.h"

struct process_manager;

struct process_manager *process_manager__new(struct session *session);
void process_manager__free(struct process_manager *manager);

int process_manager__add(struct process_manager *manager, pid_t pid, bool is_command, struct error *error);
void process_manager__select(struct process_manager *manager, const struct selector *selector);
// Scans /proc: adds the processes that should be recorded, and asks the selector again about those that already are.
void process_manager__scan(struct process_manager *manager);
// The same, and reads all mappings again, for when the kernel's reports were lost.
void process_manager__recover(struct process_manager *manager);

void process_manager__take(struct process_manager *manager, const struct timed_record *timed);
// For when a pidfd has become readable: some process with this pid has exited.
void process_manager__note_exit(struct process_manager *manager, pid_t pid);

// Polls the processes that need it. Call it before capture__release, since they still borrow the records.
enum poll_urgency process_manager__poll(struct process_manager *manager, enum retry retry, uint64_t now_ns);
bool process_manager__is_busy(const struct process_manager *manager);
// What is due about once a second.
void process_manager__tick(struct process_manager *manager);
void process_manager__end_all(struct process_manager *manager, uint64_t time_ns);

// The processes by index, or NULL past the last.
struct profiled_process *process_manager__at(const struct process_manager *manager, size_t index);
// The pid of the one process that is and will be recorded, or 0.
pid_t process_manager__only_pid(const struct process_manager *manager);
// Whether a process was added from /proc since the last call. BPF knows none of its threads until a task scan.
bool process_manager__take_added(struct process_manager *manager);
// Whether such a process had been recorded earlier in this session. BPF still marks its blocked threads as reported, so
// the next task scan must report them again.
bool process_manager__take_readded(struct process_manager *manager);
