// Reports how a target process ended. Only a process's parent can wait for its status, and even the parent cannot tell
// the OOM killer's SIGKILL from any other.
#include "recursion.h"

// Runs for every thread. Threads that exit at the same moment may each find that none is left, and send a record.
SEC("tp_btf/sched_process_exit")
int BPF_PROG(weft_exit, struct task_struct *task)
{
    struct signal_struct *signal = task->signal;
    if (signal->live.counter != 0)
        return 0;
    __u32 status = signal->flags & SIGNAL_GROUP_EXIT ? signal->group_exit_code : task->exit_code;
    if (!status)
        return 0;

    GUARD_AGAINST_PROBES;
    __u32 pid = process_id(task);
    void *ring = this_ring();
    if (!is_target(pid) || !ring)
        return 0;
    // The OOM killer sets oom_mm when it marks its victim.
    struct exit_record exit = { .status = status, .is_oom_victim = BPF_CORE_READ(signal, oom_mm) != 0 };
    start_record(&exit.record, task, pid, RECORD_EXIT);
    if (bpf_ringbuf_output(ring, &exit, sizeof(exit), BPF_RB_NO_WAKEUP) != 0)
        count_drop(DROP_RING_FULL);
    return 0;
}
