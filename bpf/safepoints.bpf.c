// Records HotSpot's safepoints without a probe in the JVM.
//
// The VM thread times every safepoint itself, and adds the times to its PerfData counters. It leaves the CPU after each
// operation, so reading the counters at its context switches gives each safepoint's exact times.
//
// The VM thread also sleeps, or takes timer interrupts, while it waits for the Java threads to stop. At the first such
// moment BPF lists the threads that have not stopped. These are sampled by whichever timer interrupts them, which shows
// where they run without polling, and the last of them is sampled when it blocks.
#include "safepoints.h"
#include "recursion.h"
#include "snapshot.h"

#define WAITING_FILTER_SIZE 1024
#define MAX_THREADS 16384
#define THREADS_AT_ONCE 64
// Listing the threads takes about 50 ns for each. With more threads than this, it waits until the safepoint has taken
// LIST_DELAY_NS for each, so that it never lengthens one by much.
#define FEW_THREADS 256
#define LIST_DELAY_NS 1000
#define FIRST_SAMPLE_NS 100000

// HotSpot's JavaThreadState. The VM thread waits for the states above THREAD_IN_NATIVE, except THREAD_BLOCKED.
#define THREAD_IN_NATIVE 4
#define THREAD_IN_JAVA 8
#define THREAD_BLOCKED 10

// Both hooks run for every task of the host, so these two counting filters turn nearly all away before any map lookup.
// User space counts the VM threads, by tid. BPF counts the JVMs that wait for late threads, by the kernel's tgid.
__u16 vm_thread_filter[VM_THREAD_FILTER_SIZE] = { 0 };
__u32 waiting_filter[WAITING_FILTER_SIZE] = { 0 };

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 4096);
    __type(key, __u32);
    __type(value, struct safepoint_watch);
} safepoint_watches SEC(".maps");

static __always_inline __u32 user_int(__u64 address)
{
    __u32 value;
    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

static __always_inline bool delays_safepoint(const struct safepoint_watch *watch, __u32 state)
{
    if (watch->lists_java_only)
        return state == THREAD_IN_JAVA;
    return state > THREAD_IN_NATIVE && state != THREAD_BLOCKED;
}

static __always_inline __u32 *waiting_count(void)
{
    return &waiting_filter[(bpf_get_current_pid_tgid() >> 32) % WAITING_FILTER_SIZE];
}

static __always_inline void set_waiting(struct safepoint_watch *watch, bool is_waiting)
{
    if (__sync_lock_test_and_set(&watch->is_waiting, is_waiting) != is_waiting)
        __sync_fetch_and_add(waiting_count(), is_waiting ? 1 : -1);
}

struct thread_cursor {
    __u64 position; // the next thread's slot in the array of threads, or in a linked list that thread itself
    __u64 left;
};

// Adds those of the next THREADS_AT_ONCE threads that are late to the list. Returns whether to go on. As a global
// function it is verified once, however often it is called; bpf_loop would need Linux 5.17.
__noinline int list_some_threads(struct safepoint_watch *watch, struct thread_cursor *cursor)
{
    if (!watch || !cursor)
        return false;
    const struct safepoint_offsets *offsets = &watch->offsets;
    for (int i = 0; i < THREADS_AT_ONCE; i++) {
        if (cursor->left-- == 0)
            return false;
        __u64 position = cursor->position, thread = offsets->thread_array ? user_word(position) : position;
        cursor->position = offsets->thread_array ? position + sizeof(__u64) : user_word(thread + offsets->thread_next);
        if (!delays_safepoint(watch, user_int(thread + offsets->thread_state)))
            continue;
        __u64 slot = watch->late_count++;
        if (slot >= MAX_LATE_THREADS)
            return false;
        watch->late[clamp_max(slot, MAX_LATE_THREADS - 1)] =
            (struct late_thread){ thread, watch->seen_ns + FIRST_SAMPLE_NS };
    }
    return true;
}

// If there are too many late threads, nothing is listed, and the VM thread's next turn tries again.
__noinline int list_late_threads(struct safepoint_watch *watch)
{
    if (!watch)
        return 0;
    const struct safepoint_offsets *offsets = &watch->offsets;
    __u64 count = user_int(offsets->thread_count);
    if (!offsets->thread_state || count > MAX_THREADS ||
        (count > FEW_THREADS && bpf_ktime_get_ns() - watch->seen_ns < count * LIST_DELAY_NS))
        return 0;
    struct thread_cursor cursor = { user_word(offsets->thread_list), count };
    if (offsets->thread_array)
        cursor.position = user_word(cursor.position + offsets->thread_array);
    __builtin_memset(watch->late, 0, sizeof(watch->late));
    watch->late_count = 0;
    for (int batch = 0; batch < MAX_THREADS / THREADS_AT_ONCE && list_some_threads(watch, &cursor); batch++)
        continue;
    __u64 found = watch->late_count;
    watch->is_listed = found <= MAX_LATE_THREADS;
    set_waiting(watch, found && found <= MAX_LATE_THREADS);
    return 0;
}

static __always_inline void copy_log(struct safepoint_record *record, const struct safepoint_offsets *offsets)
{
    __u32 length = offsets->log_length, next = user_int(offsets->log_index);
    for (__u32 i = 0; i < LOG_ENTRIES; i++) {
        __u64 entry = offsets->log_entries + (__u64)((next + length - 1 - i) % length) * offsets->log_stride;
        bpf_probe_read_user(record->log[i], LOG_ENTRY_BYTES, (void *)entry);
    }
}

static __always_inline void send_phase(const struct safepoint_watch *watch, const __u64 *counters, __u32 pid,
                                       __u32 gc_count)
{
    void *ring = this_ring();
    struct safepoint_record *record = ring ? bpf_ringbuf_reserve(ring, sizeof(*record), 0) : NULL;
    if (!record) {
        if (watch->phase == PHASE_RUNNING)
            count_drop(DROP_RING_FULL);
        return;
    }
    const struct safepoint_offsets *offsets = &watch->offsets;
    start_record(&record->record, bpf_get_current_task_btf(), pid, RECORD_SAFEPOINT);
    record->seen_ns = watch->seen_ns;
    record->number = counters[SAFEPOINTS_BEGUN];
    for (int i = 0; i < SAFEPOINT_COUNTERS; i++)
        record->growth[i] = counters[i] - watch->before[i];
    record->phase = watch->phase;
    record->threads = user_int(offsets->thread_count);
    record->collections = gc_count - watch->gc_count_before;
    bpf_probe_read_user(record->gc_cause, GC_CAUSE_BYTES, (void *)offsets->gc_cause);
    bpf_probe_read_user(record->last_gc_cause, GC_CAUSE_BYTES, (void *)offsets->last_gc_cause);
    copy_log(record, offsets);
    bpf_ringbuf_submit(record, wake_flag(bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA)));
}

// The counters do not show a safepoint that began before weft first read them, as in a JVM that hangs. The log does,
// for as long as its newest entry is the start of that operation.
static __always_inline bool is_in_earlier_safepoint(struct safepoint_watch *watch)
{
    if (watch->earlier_log_index && watch->earlier_log_index != 1 + user_int(watch->offsets.log_index))
        watch->earlier_log_index = 0;
    return watch->earlier_log_index;
}

// Runs in the VM thread, so the counters cannot change meanwhile.
__noinline int observe_vm_thread(__u32 pid)
{
    struct safepoint_watch *watch = bpf_map_lookup_elem(&safepoint_watches, &pid);
    if (!watch)
        return 0;
    __u64 counters[SAFEPOINT_COUNTERS];
    for (int i = 0; i < SAFEPOINT_COUNTERS; i++) {
        if (bpf_probe_read_user(&counters[i], sizeof(__u64), (void *)watch->offsets.counters[i]))
            return 0;
    }
    bool has_ended = counters[SAFEPOINT_TIME] != watch->before[SAFEPOINT_TIME];
    if (!has_ended && counters[SAFEPOINTS_BEGUN] == watch->before[SAFEPOINTS_BEGUN] &&
        !is_in_earlier_safepoint(watch)) {
        if (watch->phase == PHASE_RUNNING)
            return 0;
        has_ended = true; // what seemed to be an earlier safepoint was none, which a record without any growth says
    }

    __u32 phase = has_ended                                                             ? PHASE_RUNNING
                  : counters[SAFEPOINT_SYNC_TIME] == watch->before[SAFEPOINT_SYNC_TIME] ? PHASE_SYNCHRONIZING
                                                                                        : PHASE_SYNCHRONIZED;
    if (watch->phase == PHASE_RUNNING)
        watch->seen_ns = bpf_ktime_get_ns();
    if (phase == PHASE_SYNCHRONIZING && !watch->is_listed) {
        // Up to JDK 12, a thread that has reached a poll waits for Safepoint_lock in the state "in VM", and the VM
        // thread holds that lock as long as any thread is in Java code. Only the latter are late then.
        watch->lists_java_only = watch->offsets.has_safepoint_lock;
        list_late_threads(watch);
        if (watch->lists_java_only && !watch->late_count) {
            watch->lists_java_only = false;
            list_late_threads(watch);
        }
    }
    if (phase == PHASE_SYNCHRONIZING && watch->earlier_log_index && watch->is_listed && !watch->late_count)
        phase = PHASE_SYNCHRONIZED; // it had been reached by then
    if (!has_ended && phase == watch->phase)
        return 0;

    __u32 gc_count = user_int(watch->offsets.gc_count);
    watch->phase = phase;
    send_phase(watch, counters, pid, gc_count);
    if (has_ended) {
        set_waiting(watch, false);
        watch->is_listed = watch->earlier_log_index = 0;
        watch->gc_count_before = gc_count;
        __builtin_memcpy(watch->before, counters, sizeof(counters));
    }
    return 0;
}

// Returns whether any listed thread still delays the safepoint. One that has gone into native code has arrived without
// blocking, and is struck off, so that it does not look late when it comes back.
__noinline int is_any_thread_late(struct safepoint_watch *watch)
{
    for (int i = 0; watch && i < MAX_LATE_THREADS; i++) {
        __u64 thread = watch->late[i].thread;
        if (!thread)
            continue;
        __u32 state = user_int(thread + watch->offsets.thread_state);
        if (state == THREAD_IN_NATIVE)
            watch->late[i].thread = 0;
        else if (delays_safepoint(watch, state))
            return true;
    }
    return false;
}

// Decides whether to sample a thread of a JVM that waits for late threads. Returns the record's type, or 0 for none.
static __always_inline __u32 judge_thread(struct safepoint_watch *watch, __u64 thread, bool is_leaving_cpu)
{
    __u64 index = 0;
    while (index < MAX_LATE_THREADS && watch->late[index].thread != thread)
        index++;
    if (!thread || index == MAX_LATE_THREADS ||
        user_word(watch->offsets.counters[SAFEPOINT_TIME]) != watch->before[SAFEPOINT_TIME])
        return 0;
    struct late_thread *late = &watch->late[clamp_max(index, MAX_LATE_THREADS - 1)];

    __u32 state = user_int(thread + watch->offsets.thread_state);
    if (delays_safepoint(watch, state)) {
        // The samples' distances double, so there are few, and the last lies in the second half of the delay.
        __u64 now = bpf_ktime_get_ns();
        if (now < late->next_sample_ns ||
            user_word(watch->offsets.counters[SAFEPOINT_SYNC_TIME]) != watch->before[SAFEPOINT_SYNC_TIME])
            return 0;
        late->next_sample_ns = now + (now - watch->seen_ns);
        return RECORD_LATE_THREAD;
    }
    if (state != THREAD_IN_NATIVE && !is_leaving_cpu)
        return 0;
    late->thread = 0;
    if (is_any_thread_late(watch))
        return 0;
    set_waiting(watch, false);
    if (watch->lists_java_only) // the safepoint may still have to wait for a thread that is inside the JVM
        watch->is_listed = false;
    return state == THREAD_IN_NATIVE ? 0 : RECORD_LAST_ARRIVAL;
}

// Does all that the current task calls for, except the snapshot. Returns whether one is wanted, with `params` filled
// in.
__noinline int observe_task(struct sample_params *params, __u32 is_leaving_cpu)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 pid = process_id(task);
    struct safepoint_watch *watch = bpf_map_lookup_elem(&safepoint_watches, &pid);
    if (!params || !watch)
        return 0;
    if (thread_id(task) == watch->offsets.vm_thread) {
        observe_vm_thread(pid);
        if (watch->is_waiting)
            is_any_thread_late(watch);
        return 0;
    }
    if (!watch->is_waiting)
        return 0;
    __u32 type = judge_thread(watch, user_word(tls_pointer(task) + watch->offsets.thread_slot), is_leaving_cpu);
    if (!type)
        return 0;
    // A late thread that sleeps is held up by the kernel, as in a page fault, so its kernel frames are the answer.
    params->in_kernel = is_leaving_cpu && type == RECORD_LATE_THREAD && task->__state != 0;
    params->weight = user_word(watch->offsets.counters[SAFEPOINTS_BEGUN]);
    init_params(params, task, bpf_get_current_task(), pid, type);
    return 1;
}

static __always_inline int observe(void *context, struct task_struct *task, bool is_leaving_cpu)
{
    if (!vm_thread_filter[thread_id(task) % VM_THREAD_FILTER_SIZE] &&
        !waiting_filter[(__u32)task->tgid % WAITING_FILTER_SIZE])
        return 0;
    GUARD_AGAINST_PROBES;
    struct sample_params params = { 0 };
    if (observe_task(&params, is_leaving_cpu) && !take_snapshot(context, this_ring(), &params))
        count_drop(DROP_RING_FULL);
    return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(weft_safepoint_switch, bool preempted, struct task_struct *previous)
{
    return observe(ctx, previous, true);
}

// The scheduler's tick is one of these timers, so a running thread is seen every few milliseconds, whatever weft's own
// sampling rate is, and without one interrupt more.
SEC("tp_btf/hrtimer_expire_entry")
int weft_safepoint_timer(void *context)
{
    return observe(context, bpf_get_current_task_btf(), false);
}
