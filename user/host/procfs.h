// What /proc says of processes.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

typedef ARRAY(pid_t) pid_array;

// Fails unless /proc shows weft's own PID namespace, for then no pid would mean what it seems to.
int procfs_check(struct error *error);

// The process's directory, or -errno.
int procfs_open(pid_t pid);
// Appends the numbers that name entries of a directory: the processes in /proc, or the threads in a process's "task".
void procfs_list(int directory, const char *path, pid_array *numbers);
// The last number on one line of a status file; 0 if there is none.
uint64_t procfs_status(int directory, const char *path, const char *field);
// Whether the process is in another PID namespace than weft.
bool procfs_is_nested(int process);
// Bytes in memory; 0 if unknown.
uint64_t procfs_resident(int process);
// How far its time namespace's monotonic clock is ahead of the host's; 0 on a kernel without those.
int64_t procfs_clock_offset_ns(int process);
int64_t procfs_own_clock_offset_ns(void);

struct maps_line {
    uint64_t start, end, offset, inode;
    bool executable;
    const char *path; // points into the line
};

bool procfs_parse_mapping(const char *line, struct maps_line *parsed);
// Whether it runs the same file as weft does.
bool procfs_runs_own_program(int process);
