// Decides when to run BPF's task iterator, which reports the threads that are blocked. Without it, a thread that
// sleeps through the whole recording would never be seen, since it never passes through the scheduler.
#pragma once

#include "recorder/process_manager.h"

// A zeroed one is ready for use.
struct task_scan {
    bool is_running;   // a scan goes on over several steps if the ring has too little room for it
    bool report_again; // the next scan must also report the threads that an earlier one has reported
    uint64_t due_ns, cost_ns;
};

// Goes on with the scan that is running, or starts one if that is due or `force` is set.
void task_scan__step(struct task_scan *scan, struct session *session, struct process_manager *manager, bool force);
