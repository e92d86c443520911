// Looks at threads that are off the CPU, without waking them. The collector runs this about once a second. A wait is
// shown to it once, however long it lasts; the collector keeps the account until waits.bpf.c reports the end.
#include "waits.h"

#define RETRY 1 // ends the collector's read; the next one starts at this same task

const volatile __u64 show_after_ns = 0;

__u32 show_again = 0; // the collector has forgotten what it was shown

// The processes whose memory an iterator is reading. The collector gives up an iterator that sleeps there for long and
// starts another, which must not follow it.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 512);
    __type(key, __u32);
    __type(value, __u32);
} being_read SEC(".maps");

static struct snapshot discarded;

#define READ(to, size, from) bpf_copy_from_user_task(to, size, (void *)(from), task, 0)

static __always_inline __u64 switches(struct task_struct *task)
{
    return *(volatile unsigned long *)&task->nvcsw + *(volatile unsigned long *)&task->nivcsw;
}

// An int on older kernels and a byte on newer ones.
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

struct look {
    struct wait_plan wait;
    __u64 since, switches;
};

static __always_inline void show(struct task_struct *task, struct waiter *waiter, void *ring, struct look *look,
                                 const __u32 room)
{
    struct wait *wait =
        bpf_ringbuf_reserve(ring, sizeof(*wait) + sizeof(struct snapshot) + KERNEL_STACK_ROOM + room, 0);
    if (!wait)
        return;
    struct snapshot *snapshot = (struct snapshot *)(wait + 1);
    write_wait(wait, &look->wait);
    begin_snapshot(snapshot, &look->wait.plan);
    void *stack = end_kernel_stack(snapshot, bpf_get_task_stack(task, snapshot + 1, KERNEL_STACK_ROOM, 0));

    // This read may fault pages in, so it fails only where an unknown stack has ended.
    if (READ(stack, at_most(snapshot->stack_size, room), snapshot->stack_address)) {
        __u64 top = PAGE_BYTES - (snapshot->stack_address & (PAGE_BYTES - 1));
        snapshot->stack_size = READ(stack, at_most(top, PAGE_BYTES), snapshot->stack_address) ? 0 : top;
        snapshot->flags |= SNAPSHOT_CUT;
    }
    const struct target_entry *learned = learned_about(&snapshot->record);
    if (learned && has_probe(learned))
        READ_JVM_WORDS(snapshot, &learned->probe, READ);

    // The time is taken before the swap, so that this record sorts before that of the wait's end.
    wait->record.time_ns = snapshot->record.time_ns = bpf_ktime_get_ns();
    if (!is_on_cpu(task) && switches(task) == look->switches &&
        __sync_val_compare_and_swap(&waiter->since, look->since, look->since | SINCE_SHOWN) == look->since)
        bpf_ringbuf_submit(wait, BPF_RB_NO_WAKEUP);
    else
        bpf_ringbuf_discard(wait, BPF_RB_NO_WAKEUP);
}

// A thread that is waiting when weft first sees it has, for the recording, been waiting since then.
static __always_inline void enrol_found(struct task_struct *task)
{
    struct waiter *waiter = enrol(task);
    if (waiter && !is_on_cpu(task) && !task->exit_state)
        __sync_val_compare_and_swap(&waiter->since, 0, begin_wait(waiter, task, wait_state_of(task->__state)));
}

// Returns whether there is a wait to show.
__noinline int complete_look(struct look *look)
{
    if (!look)
        return 0;
    struct wait_account *account = &look->wait.account;
    account->flags = WAIT_SNAPSHOT;
    if (account->state == WAIT_PREEMPTED && is_throttled((struct task_struct *)look->wait.plan.task))
        account->state = WAIT_THROTTLED;
    return account->since_ns == (look->since & ~SINCE_SHOWN);
}

// The collector cannot get past an open reservation in a ring. So any waiting for swap or a file is done before.
static __always_inline void fault_in(struct task_struct *task, const struct plan *plan)
{
    __u64 first = plan->stack_address & ~(__u64)(PAGE_BYTES - 1);
    for (__u32 done = 0; done <= stack_most && first + done < plan->stack_address + plan->stack_size;
         done += PAGE_BYTES) {
        if (READ(&discarded, 1, first + done))
            break;
    }
    const struct target_entry *learned = learned_about(&plan->record);
    discarded.tls = plan->tls;
    if (learned && has_probe(learned))
        READ_JVM_WORDS(&discarded, &learned->probe, READ);
}

static __always_inline void look_at(struct task_struct *task, struct waiter *waiter, void *ring, struct look *look)
{
    __u64 polled = lone_poll(&look->wait.plan);
    if (!polled || READ(&look->wait.polled, sizeof(look->wait.polled), polled))
        look->wait.polled = -1;
    fault_in(task, &look->wait.plan);
    if (!complete_look(look))
        return;

    // With a class for each doubling, none takes more than half of the ring.
    __u32 size = look->wait.plan.stack_size;
#define CLASS(below, room)                      \
    if (stack_most > (below) && size <= (room)) \
    show(task, waiter, ring, look, room)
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
    else CLASS(2 << 20, STACK_BYTES_MOST);
    // clang-format on
}

SEC("iter.s/task")
int weft_sleepers(struct bpf_iter__task *context)
{
    GUARD_AGAINST_PROBES;
    struct task_struct *task = context->task;
    if (!task)
        return 0;
    struct waiter *waiter = bpf_task_storage_get(&waiters, task, NULL, 0);
    struct look look = { .switches = switches(task) };
    if (waiter) {
        look.since = *(volatile __u64 *)&waiter->since;
        if (!look.since || ((look.since & SINCE_SHOWN) && !show_again) ||
            (__s64)(bpf_ktime_get_ns() - look.since) < (__s64)show_after_ns)
            return 0;
    }
    __u32 pid = process_id(task);
    if (!is_target(pid))
        return 0;
    if (!waiter) {
        enrol_found(task);
        return 0;
    }

    void *ring = this_ring();
    if (!ring || bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > ring_size / 4)
        return RETRY;

    look.wait.plan.in_kernel = true;
    start_plan(&look.wait.plan, task, address_of(task), pid, RECORD_WAIT_GOING);
    look.wait.account = waiter->account;
    if (bpf_map_update_elem(&being_read, &pid, &pid, BPF_NOEXIST) != 0)
        return 0;
    look_at(task, waiter, ring, &look);
    bpf_map_delete_elem(&being_read, &pid);
    return 0;
}
