// One program running in one process: a fork or an exec starts another target. It is held by pidfd and by its /proc
// directory, so nothing here can reach a later holder of its pid. All that it yields is untrusted.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/watchdog.h"
#include "host/address_space.h"
#include "host/memory.h"
#include "host/program.h"

// All that unwinding needs of a target. Tests fill one in by hand.
struct target_view {
    pid_t pid;       // in weft's PID namespace
    pid_t inner_pid; // in its own
    int root;        // its root directory, for file_open_in_root; -1 if it was gone too soon
    struct memory memory;
    struct stalls *memory_stalls, *file_stalls; // see watchdog.h. A read that is abandoned or refused just fails
    struct address_space *space;
    uint64_t first_scan_ns; // when weft found the mappings that have no `since_ns`, and so began to record it
    uint64_t ended_ns;      // when it exited or ran another program; 0 while it is not known to have
};

struct target;

// Opens a running process and reads its mappings. NULL with errno set: ESRCH, EACCES, or ENOTDIR for a thread's id.
struct target *target__open(pid_t pid, struct mapped_files *files);
// The same without the mappings, for a process that may not be worth them. target__rescan reads them.
struct target *target__open_lazy(pid_t pid, struct mapped_files *files);
// These open what there still is of a process that may be gone already.
struct target *target__fork(const struct target *parent, pid_t pid);
struct target *target__exec(const struct target *before);
// Stands for a process that was gone before anything was known of it.
struct target *target__new_placeholder(pid_t pid, struct mapped_files *files);
void target__free(struct target *target);

const struct target_view *target__view(const struct target *target);
// Both are borrowed, and -1 if the process was gone too soon. Jobs on workers take their own with dup.
int target__pidfd(const struct target *target);
int target__proc(const struct target *target);

// Asks the kernel.
bool target__alive(const struct target *target);
void target__end(struct target *target, uint64_t time_ns);

// Appends one of its /proc files, such as "status".
int target__read_proc(const struct target *target, const char *name, struct buffer *into);
struct program_name target__program_name(const struct target *target);
// A number from its /proc status, such as "PPid"; the last, if the line has several. 0 if there is none.
uint64_t target__status(const struct target *target, const char *field);
// Turns a thread id of the target's own PID namespace into one of weft's; 0 if there is no such thread any more.
pid_t target__outer_tid(struct target *target, pid_t inner_tid);
// Keep that answer right for threads that come and go.
void target__note_thread(struct target *target, pid_t tid);
void target__forget_thread(struct target *target, pid_t tid);

// The kernel's word that the target mapped `path`, or anonymous memory, for execution. Opens the file at once.
void target__map(struct target *target, struct mapping mapping, uint64_t inode, const char *path);
// Reads the mappings again, after the kernel's reports were lost.
int target__rescan(struct target *target);
// Those two leave for later what does not answer in time. This does it, and returns whether nothing is left.
bool target__catch_up(struct target *target);
