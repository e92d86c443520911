// A handle on one profiled process: its memory, mappings, root directory and thread ids. A target is one program image
// in one process, so a fork or an exec makes a new target. It holds a pidfd and the process's /proc directory, so that
// pid reuse cannot redirect it to another process. All data that it returns is untrusted.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/watchdog.h"
#include "host/address_space.h"
#include "host/memory.h"
#include "host/program.h"

// The part of a target that unwinding needs. Tests fill one in by hand.
struct target_view {
    pid_t pid;       // in weft's PID namespace
    pid_t inner_pid; // in the process's own PID namespace
    int root;        // its root directory, for file_open_in_root; -1 if it exited too soon
    struct memory memory;
    // Stall budgets; see watchdog.h. A read that is abandoned or refused simply fails.
    struct stalls *memory_stalls, *file_stalls;
    struct address_space *space;
    uint64_t first_scan_ns; // when weft first read its maps and began to record it; those mappings have no `since_ns`
    uint64_t ended_ns;      // when it exited or called exec; 0 until that is known
};

struct target;

// Opens a running process and reads its mappings. Returns NULL with errno set on failure: ESRCH, EACCES, or ENOTDIR if
// `pid` is a thread's id.
struct target *target__open(pid_t pid, struct mapped_files *files);
// Like target__open, but leaves the mappings to target__rescan. For a process that may not be profiled after all.
struct target *target__open_lazy(pid_t pid, struct mapped_files *files);
// Make the target that follows a fork or an exec. They succeed even if the process has already exited.
struct target *target__fork(const struct target *parent, pid_t pid);
struct target *target__exec(const struct target *before);
// Makes a target for a process that exited before weft learned anything about it.
struct target *target__new_placeholder(pid_t pid, struct mapped_files *files);
void target__free(struct target *target);

const struct target_view *target__view(const struct target *target);
// Both descriptors are borrowed, and are -1 if the process exited too soon. A job on a worker must dup them.
int target__pidfd(const struct target *target);
int target__proc(const struct target *target);

// Polls the pidfd, so the answer is current.
bool target__alive(const struct target *target);
void target__end(struct target *target, uint64_t time_ns);

// Appends one of the process's /proc files, such as "status", to `into`.
int target__read_proc(const struct target *target, const char *name, struct buffer *into);
struct program_name target__program_name(const struct target *target);
// Returns a number from /proc/PID/status, such as "PPid": the last one if the line has several, and 0 if it has none.
uint64_t target__status(const struct target *target, const char *field);
// Translates a thread id from the target's PID namespace to weft's. Returns 0 if the thread no longer exists.
pid_t target__outer_tid(struct target *target, pid_t inner_tid);
// Keep that translation up to date as threads start and exit.
void target__note_thread(struct target *target, pid_t tid);
void target__forget_thread(struct target *target, pid_t tid);

// Records a side-band mmap event: the target mapped `path`, or anonymous memory, as executable. Opens the file at once.
void target__map(struct target *target, struct mapping mapping, uint64_t inode, const char *path);
// Reads /proc/PID/maps again, as is needed after side-band events were lost.
int target__rescan(struct target *target);
// Retries the reads that timed out in target__map and target__rescan. Returns whether all of them are now done.
bool target__catch_up(struct target *target);
