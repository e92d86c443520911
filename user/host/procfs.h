// Small readers and parsers for /proc. A parameter called `process` is a descriptor of a /proc/PID directory.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

typedef ARRAY(pid_t) pid_array;

// Fails unless /proc belongs to weft's own PID namespace. Otherwise its pids would name other processes.
int procfs_check(struct error *error);

// Opens /proc/PID. Returns a descriptor or -errno.
int procfs_open(pid_t pid);
// Appends the numeric entries of a directory: the pids in /proc, or the tids in /proc/PID/task.
void procfs_list(int directory, const char *path, pid_array *numbers);
// Returns the last number on the line `field` of a status file, or 0 if there is none.
uint64_t procfs_status(int directory, const char *path, const char *field);
// Whether the process is in another PID namespace than weft.
bool procfs_is_nested(int process);
// Returns the resident set size in bytes, or 0 if it is unknown.
uint64_t procfs_resident(int process);

// The three parts of the resident set that the kernel counts, in bytes. All are 0 if they are unknown.
struct resident_totals {
    uint64_t anonymous, files, shared;
};

struct resident_totals procfs_resident_totals(int process);
// Returns how far CLOCK_MONOTONIC in the process's time namespace is ahead of the host's; 0 without time namespaces.
int64_t procfs_clock_offset_ns(int process);
int64_t procfs_own_clock_offset_ns(void);

struct maps_line {
    uint64_t start, end, offset, inode;
    bool readable, executable, shared;
    const char *path; // points into the line
};

bool procfs_parse_mapping(const char *line, struct maps_line *parsed);
// Returns whether the process runs the same executable file as weft.
bool procfs_runs_own_program(int process);
