// Off-CPU and wall-clock profiling: scheduler hooks that time each wait of a target's threads. locks.bpf.c does the
// rest for waits for locks.
//
// A stack is copied only for a wait that is kept, by the thread itself as it resumes. task_iter.bpf.c covers threads
// that stay blocked.
#include "waits.h"

#include "spans.h"

#define PREFIX_BYTES sizeof(struct wait)
#define WRITE_PREFIX(record, params) write_wait(record, (const struct wait_params *)(params))
#include "snapshot.h"

#define MIN_OVERLOAD_THRESHOLD_NS 10000 // under overload, the threshold is at least this before it is scaled up

// Returns the off-CPU time that a wait stands for, or 0 to drop the wait.
//
// A wait of at least the threshold stands for itself. Shorter ones are sampled by time: they are laid end to end, and
// one sample point is picked in each interval of the threshold's length. A wait stands for one threshold per point that
// it contains. The points' offsets in their intervals follow the golden-ratio sequence, which cannot fall into step
// with a periodic application and spreads more evenly than random numbers.
static __always_inline __u64 weigh_wait(struct task_state *task_state, __u64 duration)
{
    __u32 shift = sample_shift;
    __u64 threshold = (shift && off_cpu_ns < MIN_OVERLOAD_THRESHOLD_NS ? MIN_OVERLOAD_THRESHOLD_NS : off_cpu_ns)
                      << shift;
    if (duration >= threshold)
        return duration;

    __u64 weight = 0;
    task_state->progress += duration;
    for (int i = 0; i < 2 && task_state->progress >= threshold * task_state->next_point / FIXED_POINT_ONE; i++) {
        __u64 passed = threshold * task_state->next_point / FIXED_POINT_ONE;
        __u64 here = point_offset(task_state->point_index), next = point_offset(++task_state->point_index);
        task_state->progress -= passed;
        task_state->next_point = FIXED_POINT_ONE + next - here;
        weight += threshold;
    }
    return weight;
}

static __always_inline __u32 wall_ticks(__u64 since, __u64 until)
{
    __u32 shift = sample_shift;
    __u64 interval = wall_ns << shift;
    return (until / interval - since / interval) << shift;
}

static __always_inline void end_wait(struct task_state *task_state, struct task_struct *task)
{
    if (!times_every_wait() && !task_state->since)
        return;
    __u64 since = __sync_lock_test_and_set(&task_state->since, 0);
    __u64 now = task_state->running_since_ns = bpf_ktime_get_ns();
    if (!since)
        return;
    struct wait_info *info = &task_state->info;
    __u64 duration = now - info->since_ns;
    task_state->ended_ns = now;
    if (locks_enabled)
        task_state->lock.is_resuming = info->state == WAIT_SLEEPING &&
                                       lock_state__needs_resume(&task_state->lock, duration, since & SINCE_REPORTED);
    if (since & SINCE_REPORTED) {
        info->flags = WAIT_REPORTED;
        reported_ends_ns[thread_id(task) % REPORTED_END_SLOTS] = now;
    } else {
        if (off_cpu_enabled)
            info->weight_ns = weigh_wait(task_state, duration);
        if (wall_ns)
            info->wall_ticks = wall_ticks(info->since_ns, now);
        if (!info->weight_ns && !info->wall_ticks)
            return;
    }

    // The kernel adds to `throttled_time` when it unthrottles a run queue. So if a CPU limit kept this thread waiting,
    // the total has grown by now.
    __u64 queued = info->ready_ns ? now - info->ready_ns : 0;
    if (queued > duration / 2 && throttled_time(task) - task_state->throttled_ns > queued / 2)
        info->state = WAIT_THROTTLED;
    task_state->resuming = true;
}

static __always_inline bool prepare_wait(struct wait_params *params, struct task_state *task_state)
{
    task_state->resuming = false;
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 pid = process_id(task);
    if (!is_target(pid))
        return false;
    params->params.in_kernel = true;
    init_params(&params->params, task, bpf_get_current_task(), pid, RECORD_WAIT_ENDED);
    params->params.record.time_ns = task_state->ended_ns;
    params->info = task_state->info;
    if (locks_enabled && (task_state->lock.is_wanted || (params->info.flags & WAIT_REPORTED)) &&
        params->info.state != WAIT_PREEMPTED)
        params->lock = address_of(&task_state->lock.wait);
    task_state->lock.is_wanted = false;
    __u64 polled = single_pollfd(&params->params);
    if (!polled || bpf_probe_read_user(&params->polled, sizeof(params->polled), (void *)polled))
        params->polled = -1;
    return true;
}

// Sends a wait without a snapshot, so that its time is still accounted for.
static __always_inline void send_without_snapshot(const struct wait_params *params)
{
    void *ring = this_ring();
    struct wait *wait = ring ? bpf_ringbuf_reserve(ring, sizeof(*wait), 0) : NULL;
    if (!wait) {
        count_drop(params->info.flags & WAIT_REPORTED ? DROP_WAIT_END : DROP_RING_FULL);
        return;
    }
    write_wait(wait, params);
    bpf_ringbuf_submit(wait, wake_flag(bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA)));
}

// This and send_resumed are not inlined, so that their parameters take none of the stack that locks.bpf.c needs.
static __noinline void send_missed(struct task_state *task_state)
{
    struct wait_params params = { 0 };
    if (!prepare_wait(&params, task_state))
        return;
    params.info.flags |= WAIT_MISSED;
    send_without_snapshot(&params);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(weft_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
    GUARD_AGAINST_PROBES;
    struct task_state *task_state = bpf_task_storage_get(&task_states, previous, NULL, 0);
    if (task_state) {
        if (task_state->resuming)
            send_missed(task_state);
        __u32 state = previous->__state;
        enum wait_state wait_state = preempted ? WAIT_PREEMPTED : wait_state_of(state);
        bool is_for_lock = locks_enabled && wait_state != WAIT_PREEMPTED && lock_block(&task_state->lock);
        if (!(state & TASK_DEAD) && (times_every_wait() || is_for_lock)) {
            task_state->since = begin_wait(task_state, previous, wait_state);
            if (wall_ns)
                end_run(task_state, task_state->info.since_ns);
        }
    }
    task_state = bpf_task_storage_get(&task_states, next, NULL, 0);
    if (task_state)
        end_wait(task_state, next);
    return 0;
}

// Returns whether this program runs in the context of `task`, and not in an interrupt that happened to stop it, which
// would not make `task` the waker. An interrupt runs on a stack of its own, unless it stopped user code, and in that
// case the task is in no system call.
static __always_inline bool in_task_context(void *context, struct task_struct *task)
{
    __u64 here = address_of(context), saved = address_of((void *)bpf_task_pt_regs(task)); // pt_regs ends the stack
    if (here < address_of(task->stack) || here >= saved || task->pid == 0)
        return false;
    return (task->flags & (PF_KTHREAD | PF_IO_WORKER)) || system_call_number(saved) >= 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(weft_waking, struct task_struct *woken)
{
    GUARD_AGAINST_PROBES;
    struct task_state *task_state = bpf_task_storage_get(&task_states, woken, NULL, 0);
    if (!task_state || !task_state->since || task_state->info.ready_ns)
        return 0;
    struct task_struct *waker = bpf_get_current_task_btf();
    if (locks_enabled && task_state->lock.wait.kind >= LOCK_MONITOR && in_task_context(ctx, waker))
        lock_wake(&task_state->lock);
    if (!times_every_wait())
        return 0;

    task_state->info.ready_ns = bpf_ktime_get_ns();
    task_state->throttled_ns = throttled_time(woken);
    if (in_task_context(ctx, waker)) {
        task_state->info.waker_pid = process_id(waker);
        task_state->info.waker_tid = thread_id(waker);
        bpf_get_current_comm(task_state->info.waker_name, sizeof(task_state->info.waker_name));
    }
    return 0;
}

// Task storage is created at fork because sched_switch and sched_waking run under scheduler locks, where nothing should
// be allocated.
SEC("tp_btf/sched_process_fork")
int BPF_PROG(weft_new_thread, struct task_struct *parent, struct task_struct *child)
{
    GUARD_AGAINST_PROBES;
    __u32 pid = process_id(parent);
    const struct target_entry *entry = bpf_map_lookup_elem(&targets, &pid);
    if (every_process ? process_id(child) : entry && (child->pid != child->tgid || (entry->flags & TARGET_FOLLOW)))
        track_task(child);
    return 0;
}

static __noinline void send_resumed(void *context, struct task_state *task_state, __u64 link)
{
    struct wait_params params = { .params.kernel_link = link };
    if (!prepare_wait(&params, task_state))
        return;
    send_span(this_ring(), &params.params);
    // If weft came too late to read the stack of a reported wait, this is its second chance.
    if (!(params.info.flags & WAIT_REPORTED) || defers_reads) {
        params.info.flags |= WAIT_SNAPSHOT;
        if (take_snapshot(context, this_ring(), &params.params))
            return;
        params.info.flags &= ~WAIT_SNAPSHOT;
    }
    send_without_snapshot(&params);
}

static __always_inline int resume(void *context, __u64 link)
{
    GUARD_AGAINST_PROBES;
    struct task_state *task_state = bpf_task_storage_get(&task_states, bpf_get_current_task_btf(), NULL, 0);
    if (!task_state)
        return 0;
    if (locks_enabled && task_state->lock.is_resuming &&
        lock_resume(&task_state->lock, task_state->info.since_ns, task_state->ended_ns,
                    task_state->info.flags & WAIT_REPORTED))
        task_state->resuming = true;
    if (task_state->resuming)
        send_resumed(context, task_state, link);
    return 0;
}

// The best hook for a thread that resumes. It came with commit 26f80681a09b ("sched: Add sched tracepoints for RV task
// model", 6.15).
SEC("tp_btf/sched_exit_tp")
int weft_resume(void *context)
{
    return resume(context, 0);
}

// The hook for kernels without sched_exit_tp. finish_task_switch is the first function that a thread calls once it has
// the CPU, but the compiler renames it and BTF leaves it out. It calls __perf_event_task_sched_in as long as any task
// has a per-task perf event, so weft opens one (perf_enable_switch_hooks). The run queue's lock is held here.
//
// fexit on `schedule` would be simpler, but it leaves a BPF trampoline on the stack of every thread of the host that
// goes to sleep. The kernel cannot unwind past that, so /proc/PID/wchan reads 0 until the thread wakes.
SEC("fentry/__perf_event_task_sched_in")
int weft_sched_in(void *context)
{
    return resume(context, 0);
}

// The last resort: a kprobe on finish_task_switch itself, for kernels that cannot attach fentry either. That includes
// arm64 before commit 2aa6ac03516d ("arm64: ftrace: Add direct call support", 6.4).
SEC("?kprobe")
int weft_switched(struct pt_regs *context)
{
    return resume(context, link_register(context));
}
