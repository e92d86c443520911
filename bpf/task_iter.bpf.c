// The task scan: a sleepable task iterator that snapshots threads that are off the CPU, without waking them.
//
// waits.bpf.c reports a wait only when it ends, which may be never, so weft runs this scan about once a second. Each
// wait is reported once, however long it lasts. From then on user space accounts for its time, until waits.bpf.c
// reports the end.
//
// Where an iterator cannot sleep, it cannot read user memory either. It then sends the registers and the kernel stack,
// and weft reads the rest.
#include "waits.h"

#define RETRY 1 // makes weft's read() fail with EAGAIN; the next read resumes at the same task
#define REPORT_LOCK_AFTER_NS 10000000

const volatile __u64 report_after_ns = 0;

__u32 report_again = 0; // also report the waits that were reported before, because weft has forgotten them

// The pids whose memory an iterator is reading now. If a page fault blocks an iterator for long, weft abandons it and
// starts another, which must skip that process or it would block too.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 512);
    __type(key, __u32);
    __type(value, __u32);
} being_read SEC(".maps");

static struct snapshot scratch;

#define READ(to, size, from) bpf_copy_from_user_task(to, size, (void *)(from), task, 0)

static __always_inline __u64 switches(struct task_struct *task)
{
    return *(volatile unsigned long *)&task->nvcsw + *(volatile unsigned long *)&task->nivcsw;
}

// `on_cpu` is an int on older kernels and a byte on newer ones. The bitfield macro reads either.
static __always_inline bool is_on_cpu(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline bool is_throttled(struct task_struct *task)
{
    if (!bpf_core_field_exists(struct cfs_bandwidth, throttled_cfs_rq))
        return false;
    struct task_group *group = BPF_CORE_READ(task, sched_task_group);
    for (int i = 0; i < CGROUP_LEVELS && group; i++, group = BPF_CORE_READ(group, parent)) {
        struct list_head *throttled = __builtin_preserve_access_index(&group->cfs_bandwidth.throttled_cfs_rq);
        if (BPF_CORE_READ(throttled, next) != throttled)
            return true;
    }
    return false;
}

struct task_scan {
    struct wait_params wait;
    __u64 since, switches;
};

// Completes the wait's flags and state. Returns 0 if the copy of `info` is of another wait than the one found.
__noinline int complete_scan(struct task_scan *scan)
{
    if (!scan)
        return 0;
    struct wait_info *info = &scan->wait.info;
    info->flags = WAIT_SNAPSHOT;
    if (info->state == WAIT_PREEMPTED && is_throttled((struct task_struct *)scan->wait.params.task))
        info->state = WAIT_THROTTLED;
    return info->since_ns == (scan->since & ~SINCE_REPORTED);
}

// weft works out for itself what a thread waits for if BPF did not see it block, and needs the futex's arguments.
// Returns whether it also needs the timeout, which is in user memory.
static __always_inline bool describe_lock(struct task_struct *task, const struct task_state *task_state,
                                          struct task_scan *scan, struct futex_wait *futex)
{
    if (scan->wait.info.state != WAIT_SLEEPING || !find_futex_wait(task, futex))
        return false;
    scan->wait.lock = address_of(&task_state->lock.wait);
    scan->wait.may_be_mutex = has_mutex_arguments(futex);
    return task_state->lock.wait.kind == LOCK_UNKNOWN && has_timeout(futex);
}

// Writes all that needs no user memory, and returns the place for the user stack.
static __always_inline void *begin_report(struct task_struct *task, const struct task_scan *scan, struct wait *wait)
{
    struct snapshot *snapshot = (struct snapshot *)(wait + 1);
    write_wait(wait, &scan->wait);
    begin_snapshot(snapshot, &scan->wait.params);
    return end_kernel_stack(snapshot, bpf_get_task_stack(task, snapshot + 1, KERNEL_STACK_ROOM, 0));
}

static __always_inline void submit_if_still_blocked(struct task_struct *task, struct task_state *task_state,
                                                    const struct task_scan *scan, struct wait *wait)
{
    // The time is taken before the compare-and-swap, so that this record sorts before the record of the wait's end.
    wait->record.time_ns = ((struct snapshot *)(wait + 1))->record.time_ns = bpf_ktime_get_ns();
    if (!is_on_cpu(task) && switches(task) == scan->switches &&
        __sync_val_compare_and_swap(&task_state->since, scan->since, scan->since | SINCE_REPORTED) == scan->since)
        bpf_ringbuf_submit(wait, BPF_RB_NO_WAKEUP);
    else
        bpf_ringbuf_discard(wait, BPF_RB_NO_WAKEUP);
}

static __always_inline void report_wait(struct task_struct *task, struct task_state *task_state, void *ring,
                                        struct task_scan *scan, const __u32 room)
{
    struct wait *wait =
        bpf_ringbuf_reserve(ring, sizeof(*wait) + sizeof(struct snapshot) + KERNEL_STACK_ROOM + room, 0);
    if (!wait)
        return;
    struct snapshot *snapshot = (struct snapshot *)(wait + 1);
    void *stack = begin_report(task, scan, wait);

    // This read can fault pages in, so it fails only if it runs past the end of a stack whose end was unknown.
    if (READ(stack, clamp_max(snapshot->stack_size, room), snapshot->stack_address)) {
        __u64 top = PAGE_BYTES - (snapshot->stack_address & (PAGE_BYTES - 1));
        snapshot->stack_size = READ(stack, clamp_max(top, PAGE_BYTES), snapshot->stack_address) ? 0 : top;
        snapshot->flags |= SNAPSHOT_TRUNCATED;
    }
    const struct target_entry *config = pid_config_of(&snapshot->record);
    if (config && has_jvm_offsets(config))
        READ_JVM_STATE(snapshot, &config->jvm_offsets, READ);

    submit_if_still_blocked(task, task_state, scan, wait);
}

static __always_inline void report_wait_without_reads(struct task_struct *task, struct task_state *task_state,
                                                      void *ring, struct task_scan *scan)
{
    scan->wait.polled = -1;
    struct futex_wait futex = { 0 };
    bool needs_timeout = locks_enabled && describe_lock(task, task_state, scan, &futex);
    if (!complete_scan(scan))
        return;
    struct wait *wait = bpf_ringbuf_reserve(ring, sizeof(*wait) + sizeof(struct snapshot) + KERNEL_STACK_ROOM, 0);
    if (!wait)
        return;
    struct snapshot *snapshot = (struct snapshot *)(wait + 1);
    begin_report(task, scan, wait);
    if (snapshot->flags & SNAPSHOT_USER) {
        wait->info.flags |= WAIT_READS_DEFERRED;
        wait->deferred = (struct deferred_reads){
            .futex_deadline = needs_timeout ? futex.deadline : 0,
            .futex_operation = futex.operation,
            .stack_size = snapshot->stack_size,
            .snapshot_flags = snapshot->flags,
        };
        snapshot->stack_size = 0;
        snapshot->flags |= SNAPSHOT_TRUNCATED;
    }
    submit_if_still_blocked(task, task_state, scan, wait);
}

// Starts to track a thread that the scan sees for the first time. If the thread is blocked, its wait counts from now.
static __always_inline void track_scanned_task(struct task_struct *task)
{
    struct task_state *task_state = track_task(task);
    if (task_state && !is_on_cpu(task) && !task->exit_state)
        __sync_val_compare_and_swap(&task_state->since, 0, begin_wait(task_state, task, wait_state_of(task->__state)));
}

// Faults in the pages that the snapshot will read. weft cannot read past an open reservation in a ring, so any wait for
// swap or for a file must come before space is reserved.
static __always_inline void fault_in(struct task_struct *task, const struct sample_params *params)
{
    __u64 first = params->stack_address & ~(__u64)(PAGE_BYTES - 1);
    for (__u32 done = 0; done <= max_stack && first + done < params->stack_address + params->stack_size;
         done += PAGE_BYTES) {
        if (READ(&scratch, 1, first + done))
            break;
    }
    const struct target_entry *config = pid_config_of(&params->record);
    scratch.tls = params->tls;
    if (config && has_jvm_offsets(config))
        READ_JVM_STATE(&scratch, &config->jvm_offsets, READ);
}

static __always_inline bool may_wait_for_lock(struct task_struct *task, const struct task_state *task_state)
{
    struct futex_wait futex;
    if (!locks_enabled || task_state->lock.wait.kind == LOCK_NONE || !find_futex_wait(task, &futex))
        return false;
    const struct target_entry *config = config_of(task, process_id(task));
    return config && config->locks.threshold_ns;
}

// Whether the thread has been blocked for long enough to be reported.
static __always_inline bool is_due(struct task_struct *task, const struct task_state *task_state, __u64 since)
{
    __s64 age = (__s64)(bpf_ktime_get_ns() - since);
    return (times_every_wait() && age >= (__s64)report_after_ns) ||
           (age >= REPORT_LOCK_AFTER_NS && may_wait_for_lock(task, task_state));
}

static __always_inline void scan_task(struct task_struct *task, struct task_state *task_state, void *ring,
                                      struct task_scan *scan)
{
    __u64 polled = single_pollfd(&scan->wait.params);
    if (!polled || READ(&scan->wait.polled, sizeof(scan->wait.polled), polled))
        scan->wait.polled = -1;
    struct futex_wait futex;
    __u64 time[2];
    if (locks_enabled && describe_lock(task, task_state, scan, &futex) && !READ(time, sizeof(time), futex.deadline))
        scan->wait.timeout_ns = futex_timeout_ns(futex.operation, time, scan->wait.info.since_ns);
    fault_in(task, &scan->wait.params);
    if (!complete_scan(scan))
        return;

    // There is a size class for each power of two, so no reservation takes more than half of the ring.
    __u32 size = scan->wait.params.stack_size;
#define CLASS(below, room)                     \
    if (max_stack > (below) && size <= (room)) \
    report_wait(task, task_state, ring, scan, room)
    // clang-format off
    CLASS(0, 8 << 10);
    else CLASS(8 << 10, 16 << 10);
    else CLASS(16 << 10, 32 << 10);
    else CLASS(32 << 10, 64 << 10);
    else CLASS(64 << 10, 128 << 10);
    else CLASS(128 << 10, 256 << 10);
    else CLASS(256 << 10, 512 << 10);
    else CLASS(512 << 10, 1 << 20);
    else CLASS(1 << 20, 2 << 20);
    else CLASS(2 << 20, MAX_STACK_BYTES);
    // clang-format on
}

static __always_inline int visit(struct task_struct *task, const bool may_sleep)
{
    GUARD_AGAINST_PROBES;
    if (!task)
        return 0;
    struct task_state *task_state = bpf_task_storage_get(&task_states, task, NULL, 0);
    struct task_scan scan = { .switches = switches(task) };
    if (task_state) {
        scan.since = *(volatile __u64 *)&task_state->since;
        if (!scan.since || ((scan.since & SINCE_REPORTED) && !report_again) || !is_due(task, task_state, scan.since))
            return 0;
    }
    __u32 pid = process_id(task);
    if (!is_target(pid))
        return 0;
    if (!task_state) {
        track_scanned_task(task);
        return 0;
    }

    void *ring = this_ring();
    if (!ring || bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > ring_size / 4)
        return RETRY;

    scan.wait.params.in_kernel = true;
    init_params(&scan.wait.params, task, address_of(task), pid, RECORD_WAIT_ONGOING);
    scan.wait.info = task_state->info;
    if (!may_sleep) {
        report_wait_without_reads(task, task_state, ring, &scan);
        return 0;
    }
    if (bpf_map_update_elem(&being_read, &pid, &pid, BPF_NOEXIST) != 0)
        return 0;
    scan_task(task, task_state, ring, &scan);
    bpf_map_delete_elem(&being_read, &pid);
    return 0;
}

SEC("iter.s/task")
int weft_task_iter(struct bpf_iter__task *context)
{
    return visit(context->task, true);
}

SEC("iter/task")
int weft_task_iter_atomic(struct bpf_iter__task *context)
{
    return visit(context->task, false);
}
