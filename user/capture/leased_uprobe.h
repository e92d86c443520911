// One uprobe in one file, which is kept from changing beneath it.
//
// The kernel knows a uprobe by an inode and an offset, and keeps a copy of the instruction there. If the file were
// overwritten, as `cp` does, the next process to run it would get a breakpoint inside some other instruction. So the
// probe comes with a read lease: whoever opens the file for writing waits until the probe is out.
#pragma once

#include <sys/types.h>

#include "capture/event_name.h"

struct bpf_program;
struct leased_uprobe;

struct uprobe_request {
    const struct bpf_program *program;
    const struct named_event *event;
    uint32_t record_type;
    pid_t pid;  // -1 for all
    int file;   // may be an O_PATH descriptor
    char *path; // for messages and, with `root` or -1, for its debug file
    int root;
};

// Slow, and safe on any thread. -EAGAIN while the file is open for writing, and -ESRCH if the process has ended.
int leased_uprobe__new(const struct uprobe_request *request, struct leased_uprobe **result, struct error *error);
// Waits for the kernel for tens of milliseconds.
void leased_uprobe__free(struct leased_uprobe *uprobe);
// True when a writer waits. Free it soon then.
bool leased_uprobe__has_writer(const struct leased_uprobe *uprobe);
