// Lock profiling from the scheduler. Every wait for a monitor, a java.util.concurrent lock or a pthread mutex ends up
// in a futex, and the waiter's memory then says which lock it wants and who has it.
//
// A lock with sleeping waiters cannot change hands without one of them being woken, which then either takes the lock or
// goes back to sleep. So reading the owner at those three moments gives the lock's history, with no timer and no cost
// to threads that do not wait.
#include "locks.h"

#include "oops.h"

#define HOLD_SAMPLE_NS 1000000ULL // shorter holds are sampled: one is sent for each such time that they add up to
#define MAX_RETRY_NS 100000ULL    // the longest that a thread runs between finding a lock taken and sleeping again
#define PROGRESS_FRACTION 50      // weft hears of a wait again when the wait has grown by this fraction

const volatile bool locks_enabled = false;

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 8192);
    __type(key, struct lock_key);
    __type(value, struct open_hold);
} open_holds SEC(".maps");

static __always_inline __u64 current_java_thread(const struct target_entry *entry)
{
    __s64 slot = entry->jvm_offsets.thread_slot;
    return slot ? user_word(tls_pointer(bpf_get_current_task_btf()) + slot) : 0;
}

static __always_inline __u64 mounted_thread(struct oop_reader *reader, const struct target_entry *entry, __u64 thread)
{
    __u32 offset = entry->locks.mounted_thread;
    return offset ? load_handle(reader, thread + offset) : load_thread_object(reader, &entry->jvm_offsets, thread);
}

// Returns what the owner of a lock of this kind is when the current thread has it.
__noinline __u64 current_as_owner(const struct target_entry *entry, __u32 kind)
{
    if (kind == LOCK_MUTEX) {
        struct pid *pid = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), thread_pid);
        struct upid *innermost = upid_at(pid, BPF_CORE_READ(pid, level));
        return BPF_CORE_READ(innermost, nr);
    }
    __u64 thread = entry ? current_java_thread(entry) : 0;
    if (!thread || (kind == LOCK_MONITOR && !entry->locks.owner_id))
        return thread;
    if (entry->locks.owner_id)
        return user_word(thread + entry->locks.owner_id);
    struct oop_reader reader = { .format = &entry->jvm_offsets.oops };
    __u64 object = mounted_thread(&reader, entry, thread);
    return object ? user_word(object + entry->locks.java_id) : 0;
}

// Returns the object that the JavaThread is parked on, 0 for none, or BLOCKER_UNKNOWN.
#define BLOCKER_UNKNOWN 1
__noinline __u64 blocker_of(const struct target_entry *entry, __u64 thread)
{
    if (!entry || !entry->locks.park_blocker)
        return 0;
    struct oop_reader reader = { .format = &entry->jvm_offsets.oops };
    __u64 blocker = load_reference(&reader, mounted_thread(&reader, entry, thread), entry->locks.park_blocker);
    return reader.failed || (blocker && is_gc_active(&reader)) ? BLOCKER_UNKNOWN : blocker;
}

__noinline __u64 synchronizer_owner(const struct target_entry *entry, __u64 synchronizer)
{
    if (!entry)
        return 0;
    struct oop_reader reader = { .format = &entry->jvm_offsets.oops };
    __u64 owner = load_reference(&reader, synchronizer, entry->locks.exclusive_owner);
    return owner ? user_word(owner + entry->locks.java_id) : 0;
}

__noinline __u64 monitor_klass(const struct target_entry *entry, __u64 monitor)
{
    if (!entry)
        return 0;
    struct oop_reader reader = { .format = &entry->jvm_offsets.oops };
    __u64 root = monitor + entry->locks.monitor_object;
    if (entry->locks.monitor_object_is_handle)
        root = user_word(root);
    __u64 klass = load_klass(&reader, load_root(&reader, root));
    return is_gc_active(&reader) ? 0 : klass;
}

// Whether the current thread is a carrier that runs a virtual thread.
__noinline int runs_virtual_thread(__u32 pid)
{
    const struct target_entry *entry = config_of(bpf_get_current_task_btf(), pid);
    __u64 thread = entry && entry->locks.mounted_thread ? current_java_thread(entry) : 0;
    if (!entry || !thread)
        return 0;
    struct oop_reader reader = { .format = &entry->jvm_offsets.oops };
    return mounted_thread(&reader, entry, thread) != load_thread_object(&reader, &entry->jvm_offsets, thread);
}

// Follows a synchronizer that a GC has moved, and takes its open hold along.
static __always_inline void move_lock(struct lock_state *state, __u64 address)
{
    struct lock_key from = { state->wait.address, state->pid }, to = { address, state->pid };
    state->wait.address = address;
    const struct open_hold *old = bpf_map_lookup_elem(&open_holds, &from);
    if (!old)
        return;
    struct open_hold moved = *old, *there = bpf_map_lookup_elem(&open_holds, &to);
    if (!there || there->since_ns < moved.since_ns || there->owner == moved.owner)
        bpf_map_update_elem(&open_holds, &to, &moved, BPF_ANY);
    bpf_map_delete_elem(&open_holds, &from);
}

static __always_inline __u64 owner_at(const struct target_entry *entry, __u32 kind, __u64 address)
{
    if (kind == LOCK_MONITOR)
        return monitor_owner(user_word(address + entry->locks.monitor_owner));
    if (kind == LOCK_SYNCHRONIZER)
        return synchronizer_owner(entry, address);
    struct glibc_mutex mutex;
    bpf_probe_read_user(&mutex, sizeof(mutex), (void *)address);
    return mutex_owner(&mutex);
}

// Reads the owner of a lock for which the thread has slept.
__noinline __u64 owner_after_sleep(const struct target_entry *entry, struct lock_state *state)
{
    if (!entry || !state)
        return 0;
    if (state->wait.kind == LOCK_SYNCHRONIZER) {
        __u64 blocker = blocker_of(entry, state->wait.java_thread);
        if (blocker <= BLOCKER_UNKNOWN)
            return 0;
        if (blocker != state->wait.address)
            move_lock(state, blocker);
    }
    return owner_at(entry, state->wait.kind, state->wait.address);
}

static __always_inline struct open_hold *open_hold_of(const struct lock_state *state)
{
    return bpf_map_lookup_elem(&open_holds, &(struct lock_key){ state->wait.address, state->pid });
}

static __always_inline void send(struct lock_record *record)
{
    void *ring = this_ring();
    if (!ring ||
        bpf_ringbuf_output(ring, record, sizeof(*record), wake_flag(bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA))) != 0)
        count_drop(DROP_RING_FULL);
}

enum hold_flag { HOLD_EXACT = 1 << 0, HOLD_CURRENT = 1 << 1 };

static __always_inline void send_hold_record(struct lock_record *record, __u32 pid, __u64 end_ns)
{
    start_record(&record->record, bpf_get_current_task_btf(), pid, RECORD_LOCK_HOLD);
    record->record.time_ns = end_ns;
    bpf_get_current_comm(record->hold.thread_name, sizeof(record->hold.thread_name));
    send(record);
}

static __noinline void send_hold(const struct lock_state *state, __u64 since_ns, __u64 end_ns, __u64 owner, __u32 flags)
{
    struct lock_record record = { .hold = {
                                      .since_ns = since_ns,
                                      .weight_ns =
                                          end_ns - since_ns < HOLD_SAMPLE_NS ? HOLD_SAMPLE_NS : end_ns - since_ns,
                                      .address = state->wait.address,
                                      .owner = owner,
                                      .kind = state->wait.kind,
                                      .is_exact = flags & HOLD_EXACT,
                                      .is_current = (flags & HOLD_CURRENT) / HOLD_CURRENT,
                                  } };
    send_hold_record(&record, state->pid, end_ns);
}

// Ends the open hold and starts the next. The hold is sent as that of `owner`, unless that is 0.
__noinline int end_hold(struct open_hold *hold, const struct lock_state *state, __u64 owner, __u32 flags)
{
    if (!hold || !state)
        return 0;
    __u64 now = bpf_ktime_get_ns(), since = __sync_lock_test_and_set(&hold->since_ns, now);
    if (now <= since || !owner)
        return 0;
    if (now - since < HOLD_SAMPLE_NS) {
        __u32 progress = hold->progress_ns + (now - since);
        hold->progress_ns = progress % HOLD_SAMPLE_NS;
        if (progress < HOLD_SAMPLE_NS)
            return 0;
    }
    if (state->wait.kind != LOCK_MUTEX && (flags & HOLD_CURRENT) && runs_virtual_thread(state->pid))
        flags &= ~HOLD_CURRENT;
    send_hold(state, since, now, owner, flags);
    return 0;
}

// Tells weft that the wait has lasted until the thread last resumed.
__noinline int send_progress(struct lock_state *state)
{
    if (!state)
        return 0;
    struct lock_record record = { .progress = { state->wait, state->resumed_ns } };
    start_record(&record.record, bpf_get_current_task_btf(), state->pid, RECORD_LOCK_PROGRESS);
    record.record.tid = state->tid; // a thread that is exiting no longer has one
    state->sent_ns = state->resumed_ns;
    send(&record);
    return 0;
}

static __always_inline bool waits_for_mutex(const struct futex_wait *futex)
{
    struct glibc_mutex mutex;
    return has_mutex_arguments(futex) && bpf_probe_read_user(&mutex, sizeof(mutex), (void *)futex->address) == 0 &&
           may_be_mutex(&mutex);
}

static __always_inline __u64 timeout_of(const struct futex_wait *futex, __u64 since_ns)
{
    __u64 time[2];
    bool is_known = has_timeout(futex) && bpf_probe_read_user(time, sizeof(time), (void *)futex->deadline) == 0;
    return is_known ? futex_timeout_ns(futex->operation, time, since_ns) : 0;
}

// What a thread waits for in one futex wait.
struct lock_target {
    struct futex_wait futex;
    __u64 java_thread, address, klass;
    __u64 attempt;
    __u32 has_attempt, is_last_try;
};

// Fills in the rest of `target` from its futex, and returns the enum lock_kind.
__noinline int classify_wait(const struct target_entry *entry, struct lock_target *target)
{
    if (!entry || !target)
        return LOCK_UNKNOWN;
    const struct lock_config *config = &entry->locks;
    if (!config->threshold_ns || (config->is_jvm && !config->pending_monitor))
        return LOCK_UNKNOWN;

    __u64 thread = target->java_thread = config->is_jvm ? current_java_thread(entry) : 0;
    if (thread && !has_java_frames(user_word(thread + entry->jvm_offsets.thread_offsets[0]),
                                   stack_pointer_in_call(bpf_get_current_task_btf())))
        thread = 0;
    if (thread && (target->address = user_word(thread + config->pending_monitor))) {
        target->has_attempt = config->statistics;
        target->attempt = config->statistics ? user_word(user_word(thread + config->statistics)) : 0;
        return LOCK_MONITOR;
    }
    if (thread && (target->address = blocker_of(entry, thread))) {
        struct oop_reader reader = { .format = &entry->jvm_offsets.oops };
        if (target->address == BLOCKER_UNKNOWN || !(target->klass = load_klass(&reader, target->address)))
            return LOCK_UNKNOWN;
        if (!config->ownable_klass && !target->is_last_try) // it may have been loaded just now
            return LOCK_UNKNOWN;
        if (!config->ownable_klass || user_word(target->klass + config->first_super) != config->ownable_klass)
            return LOCK_PARK;
        target->has_attempt = config->tlab_top;
        target->attempt = config->tlab_top ? user_word(thread + config->tlab_top) : 0;
        return LOCK_SYNCHRONIZER;
    }
    target->address = target->futex.address;
    return waits_for_mutex(&target->futex) ? LOCK_MUTEX : LOCK_NONE;
}

// Whether the thread is going back to sleep without having had the lock since it resumed.
//
// HotSpot counts each contended entry to a monitor, for ThreadInfo.getBlockedCount. A synchronizer allocates a node for
// each wait and nothing during it, so the thread's TLAB stands still, unless a GC empties it. A mutex leaves no such
// trace, but its waiters do not spin, so one that finds it taken is asleep again at once.
static __always_inline bool continues_wait(const struct lock_state *state, __u32 kind, const struct lock_target *target,
                                           __u64 now)
{
    if (kind != state->wait.kind || kind < LOCK_MONITOR)
        return false;
    if (kind == LOCK_SYNCHRONIZER && target->has_attempt)
        return target->klass == state->wait.klass && (target->attempt == state->wait.attempt || !target->attempt);
    if (target->address != state->wait.address)
        return false;
    if (!target->has_attempt)
        return state->was_beaten && now - state->resumed_ns < MAX_RETRY_NS;
    return state->wait.attempt ? target->attempt == state->wait.attempt : state->was_beaten; // 0: not known then
}

static __always_inline void begin_lock_wait(const struct target_entry *entry, struct lock_state *state, __u32 kind,
                                            const struct lock_target *target, __u64 since_ns)
{
    bool is_park = kind == LOCK_PARK || kind == LOCK_SYNCHRONIZER;
    state->wait = (struct lock_wait){ .since_ns = since_ns,
                                      .first_address = target->address,
                                      .address = target->address,
                                      .klass = target->klass,
                                      .timeout_ns = is_park ? timeout_of(&target->futex, since_ns) : 0,
                                      .java_thread = target->java_thread,
                                      .attempt = target->attempt,
                                      .kind = kind };
    if (kind == LOCK_MONITOR) // again later, if a GC is in the way now
        state->wait.klass = monitor_klass(entry, target->address);
    state->self = kind >= LOCK_MONITOR ? current_as_owner(entry, kind) : 0;
}

static __always_inline void open_first_hold(const struct lock_state *state, __u64 owner, bool has_owners)
{
    struct open_hold first = { bpf_ktime_get_ns(), owner, bpf_get_prandom_u32() % HOLD_SAMPLE_NS, has_owners };
    bpf_map_update_elem(&open_holds, &(struct lock_key){ state->wait.address, state->pid }, &first, BPF_NOEXIST);
}

// A waiter that goes to sleep has seen that `owner` has the lock.
__noinline int note_owner(const struct lock_state *state, __u64 owner)
{
    if (!state)
        return 0;
    struct open_hold *hold = open_hold_of(state);
    if (!hold) {
        open_first_hold(state, owner, owner != 0);
    } else if (owner != hold->owner || !owner) {
        end_hold(hold, state, owner == OWNER_ANONYMOUS ? 0 : owner, 0);
        hold->owner = owner;
        hold->has_owners |= owner != 0;
    }
    return 0;
}

// Threads that hand work over through a queue park on one condition again and again, and wait for no lock. Remembering
// where the blocker was found makes each of those parks two reads.
__noinline int remember_blocker(const struct target_entry *entry, struct lock_state *state)
{
    if (!entry || !state)
        return 0;
    const struct jvm_offsets *offsets = &entry->jvm_offsets;
    __u32 mounted = entry->locks.mounted_thread;
    __u64 root = state->wait.java_thread + (mounted ? mounted : offsets->thread_object);
    struct oop_reader reader = { .format = &offsets->oops };
    state->thread_root = offsets->thread_object_is_handle ? user_word(root) : root;
    state->thread_word = user_word(state->thread_root);
    __u64 object = resolve_oop(&reader, state->thread_word);
    state->blocker_field = object ? object + entry->locks.park_blocker : 0;
    state->blocker_word = user_word(state->blocker_field);
    return 0;
}

static __always_inline bool parks_as_before(struct lock_state *state, const struct futex_wait *futex)
{
    if (state->wait.kind != LOCK_PARK || !state->blocker_field ||
        user_word(state->blocker_field) != state->blocker_word || user_word(state->thread_root) != state->thread_word)
        return false;
    state->wait.since_ns = 0;
    state->wait.is_over = false;
    state->wait.timeout_ns = futex->deadline ? timeout_of(futex, bpf_ktime_get_ns()) : 0;
    return true;
}

__noinline int lock_block(struct lock_state *state)
{
    if (!locks_enabled || !state)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct lock_target target = { 0 };
    const struct target_entry *entry = NULL;
    state->is_resuming = false; // the hook for that was missed
    __u32 kind = LOCK_NONE;
    if (!(task->flags & PF_EXITING) && find_futex_wait(task, &target.futex)) {
        if (parks_as_before(state, &target.futex))
            return 1;
        if (!state->tid) {
            state->pid = process_id(task);
            state->tid = thread_id(task);
        }
        entry = config_of(task, state->pid);
        state->threshold_ns = entry ? entry->locks.threshold_ns : 0;
        kind = classify_wait(entry, &target);
    }
    bool repeats = kind == LOCK_PARK && state->wait.kind == LOCK_PARK && target.address == state->wait.address;
    state->blocker_field = 0;

    __u64 now = kind > LOCK_NONE ? bpf_ktime_get_ns() : 0;
    bool continues = continues_wait(state, kind, &target, now);
    if (!continues && state->sent_ns) {
        state->wait.is_over = true;
        send_progress(state);
        state->sent_ns = 0;
    }
    if (!entry || kind <= LOCK_NONE) {
        state->wait.since_ns = 0;
        state->wait.kind = kind;
        return kind == LOCK_UNKNOWN;
    }
    if (!continues)
        begin_lock_wait(entry, state, kind, &target, now);
    else if (target.address != state->wait.address)
        move_lock(state, target.address);
    state->wait.attempt = target.attempt;
    if (repeats)
        remember_blocker(entry, state);
    if (kind == LOCK_PARK)
        return 1;

    state->last_address = state->wait.address;
    state->last_kind = kind;
    // A thread that has just got a monitor can stop for a safepoint before it clears its pending monitor.
    __u64 owner = owner_at(entry, state->wait.kind, state->wait.address);
    if (owner != state->self)
        note_owner(state, owner);
    return 1;
}

__noinline int lock_wake(struct lock_state *state)
{
    if (!locks_enabled || !state || state->wait.kind < LOCK_MONITOR)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    const struct target_entry *entry = process_id(task) == state->pid ? config_of(task, state->pid) : NULL;
    __u64 arguments[4];
    if (!entry || !is_in_system_call(task, __NR_futex, arguments)) // a signal
        return 0;
    __u64 owner = owner_after_sleep(entry, state), waker = current_as_owner(entry, state->wait.kind);
    struct open_hold *hold = open_hold_of(state);
    if (!hold || (owner && owner == hold->owner)) // an interrupt, or a waiter that gave up: nothing was released
        return 0;

    // A monitor that was inflated while it was held does not name its owner, or only by an address in its stack.
    bool is_unnamed = state->wait.kind == LOCK_MONITOR &&
                      (hold->owner == OWNER_ANONYMOUS ||
                       (hold->owner > stack_pointer_in_call(task) && hold->owner < tls_pointer(task)));
    bool is_exact = hold->owner == waker || is_unnamed;
    // Readers and permits leave no owner, and whoever releases the last of them did not hold the lock alone.
    bool was_owner = is_exact || (hold->has_owners && (hold->owner || state->wait.kind != LOCK_SYNCHRONIZER));
    end_hold(hold, state, was_owner ? waker : 0, (is_exact ? HOLD_EXACT : 0) | HOLD_CURRENT);
    hold->owner = 0;
    return 0;
}

static __noinline void send_sampled_hold(const struct lock_state *state, __u64 start_ns, __u64 owner)
{
    struct lock_record record = { .hold = { .since_ns = start_ns,
                                            .address = state->last_address,
                                            .owner = owner,
                                            .kind = state->last_kind,
                                            .is_exact = true,
                                            .is_current = true } };
    send_hold_record(&record, state->pid, bpf_ktime_get_ns());
}

// While a woken waiter is on its way, other threads take and release the lock unseen, and a hot lock with short holds
// is in that state most of the time. Such threads have nearly always waited for it too. So a sample looks at the last
// lock that its thread waited for, and tells weft if it was taken inside that lock.
__noinline int lock_sample(const struct lock_state *state, __u64 start_ns)
{
    if (!locks_enabled || !state || !state->last_kind)
        return 0;
    const struct target_entry *entry = config_of(bpf_get_current_task_btf(), state->pid);
    // A synchronizer that has moved has no open hold at its old address, where a stale copy may lie.
    if (!entry || !bpf_map_lookup_elem(&open_holds, &(struct lock_key){ state->last_address, state->pid }))
        return 0;
    __u64 owner = owner_at(entry, state->last_kind, state->last_address);
    if (owner && owner == current_as_owner(entry, state->last_kind) && !runs_virtual_thread(state->pid))
        send_sampled_hold(state, start_ns, owner);
    return 0;
}

// Accounts for the time since the thread was woken, or since it went to sleep if nothing woke it.
__noinline int note_resumed(const struct target_entry *entry, struct lock_state *state)
{
    if (!state)
        return 0;
    __u64 owner = owner_after_sleep(entry, state);
    state->was_beaten = owner != 0;
    state->last_address = state->wait.address;
    struct open_hold *hold = open_hold_of(state);
    if (!hold)
        open_first_hold(state, owner ? owner : state->self, owner || state->wait.kind == LOCK_MONITOR);
    if (!hold || owner == state->self)
        return 0;
    if (owner && owner == hold->owner) {
        // It has timed out. A monitor's waiter only looks again, and leaves the hold for the release to end.
        if (state->wait.kind != LOCK_MONITOR)
            end_hold(hold, state, owner, HOLD_EXACT);
        return 0;
    }
    __u64 seen = owner ? owner : hold->owner;
    end_hold(hold, state, seen == OWNER_ANONYMOUS ? 0 : seen, 0);
    hold->owner = owner && hold->owner ? owner : hold->has_owners ? state->self : 0;
    return 0;
}

__noinline int classify_late(const struct target_entry *entry, struct lock_state *state, __u64 since_ns)
{
    struct lock_target target = { .is_last_try = true };
    if (!entry || !state || !find_futex_wait(bpf_get_current_task_btf(), &target.futex))
        return 0;
    __u32 kind = classify_wait(entry, &target);
    if (kind > LOCK_NONE)
        begin_lock_wait(entry, state, kind, &target, since_ns);
    return 0;
}

__noinline int lock_resume(struct lock_state *state, __u64 since_ns, __u64 now_ns, int is_reported)
{
    if (!locks_enabled || !state)
        return 0;
    struct lock_wait *wait = &state->wait;
    struct task_struct *task = bpf_get_current_task_btf();
    state->is_resuming = false;
    state->resumed_ns = now_ns;
    if (!state->tid) {
        state->pid = process_id(task);
        state->tid = thread_id(task);
    }
    const struct target_entry *entry = config_of(task, state->pid);
    if (wait->kind == LOCK_UNKNOWN)
        classify_late(entry, state, since_ns);
    if (!entry || wait->kind <= LOCK_NONE)
        return 0;

    wait->since_ns = wait->since_ns ? wait->since_ns : since_ns;
    wait->is_over = wait->kind == LOCK_PARK;
    if (!wait->is_over)
        note_resumed(entry, state);
    __u64 duration = now_ns - wait->since_ns;
    state->is_wanted = is_reported || (!state->sent_ns && duration >= entry->locks.threshold_ns);
    if (!state->is_wanted && (!state->sent_ns || now_ns - state->sent_ns < duration / PROGRESS_FRACTION))
        return 0;
    if (wait->kind == LOCK_MONITOR && !wait->klass)
        wait->klass = monitor_klass(entry, wait->address);
    if (!state->is_wanted)
        send_progress(state);
    state->sent_ns = wait->is_over ? 0 : now_ns;
    return state->is_wanted;
}
