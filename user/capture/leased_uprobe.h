// One uprobe in one file, with a lease that keeps the file from changing under the probe.
//
// The kernel identifies a uprobe by inode and offset, and keeps a copy of the instruction there. If the file were
// overwritten in place, as `cp` does, the next process to run it would get a breakpoint inside some other instruction.
// So weft holds a read lease: a process that opens the file for writing blocks until the probe is detached.
#pragma once

#include <sys/types.h>

#include "capture/event_name.h"

struct bpf_program;
struct leased_uprobe;

struct uprobe_request {
    const struct bpf_program *program;
    const struct named_event *event;
    uint32_t record_type;
    pid_t pid;  // -1 for all processes
    int file;   // may be an O_PATH descriptor
    char *path; // for messages, and to find the debug file under `root`, which may be -1
    int root;
};

// Attaches the probe. This is slow, and safe on any thread. Returns -EAGAIN while the file is open for writing, and
// -ESRCH if the process has exited.
int leased_uprobe__new(const struct uprobe_request *request, struct leased_uprobe **result, struct error *error);
// Detaches the probe, which blocks in the kernel for tens of milliseconds.
void leased_uprobe__free(struct leased_uprobe *uprobe);
// Returns whether a writer is blocked on the lease. If so, free the probe soon.
bool leased_uprobe__has_writer(const struct leased_uprobe *uprobe);
