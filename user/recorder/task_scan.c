#include "recorder/task_scan.h"

#include "base/clock.h"

// A scan costs time for every thread. It is repeated after 100 ms plus 500 times its cost, which is often where there
// are few threads, so that the blocked threads of a short-lived process are unwound before it exits.
#define MIN_INTERVAL_NS (100 * MILLISECOND)
#define INTERVAL_PER_COST 500

void task_scan__step(struct task_scan *scan, struct session *session, struct process_manager *manager, bool force)
{
    if (!session->capture || !capture__hooks_scheduler(session->capture))
        return;
    uint64_t start_ns = clock_now_ns();
    if (!scan->is_running) {
        if (!process_manager__take_added(manager) && !force && start_ns < scan->due_ns)
            return;
        scan->report_again |= process_manager__take_readded(manager) || session->must_report_again;
        session->must_report_again = false;
        bool begun = capture__begin_task_scan(session->capture, process_manager__only_pid(manager), scan->report_again);
        output_writer__count_loss(session->output, LOSS_TASK_SCAN, !begun);
        scan->report_again &= !begun;
        scan->cost_ns = 0;
    }
    scan->is_running = capture__continue_task_scan(session->capture);
    scan->cost_ns += clock_now_ns() - start_ns;
    scan->due_ns = start_ns + MIN_INTERVAL_NS + INTERVAL_PER_COST * scan->cost_ns;
}
