// Samples allocations on JDK 8, whose JVMTI cannot. Uprobes fire where HotSpot reports an object that did not fit into
// its thread's allocation buffer (TLAB), so the end of each TLAB serves as a sampling point in the thread's bytes.
//
// Weighting each hit by the TLAB's size would be far off: a large object that does not fit goes outside, the TLAB
// stays, and every later large object hits as well. So the weights come from the JVM's count of the thread's bytes:
// - An object that is larger than all the bytes since the last hit stands for itself, since none of them is like it.
// - Any other stands also for the bytes before it that have no sample yet.
// - The bytes of a TLAB that a GC or the thread's exit cuts short get no sample, and are reported as unseen.
#include "recursion.h"
#include "snapshot.h"
#include "spans.h"

#define MAX_ROUNDING_BYTES 64 // of a TLAB's reserve, up to the objects' alignment or a filler object's header
#define RECENT_HITS 16

// A thread, just after its last hit.
struct position {
    __u64 count;     // the bytes that it has allocated
    __u64 free;      // in its TLAB
    __u64 unsampled; // bytes that no sample stands for yet
};

struct tlab_state {
    struct position position;
    __u64 hits, recent[RECENT_HITS]; // see `repeats`
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct tlab_state);
} tlab_states SEC(".maps");

struct hit {
    __u64 probe;
    __u64 klass, arguments[4]; // the function's
};

struct weights {
    __u64 sample, unseen;
};

// `size` is the object's, `between` the bytes since the last hit, and `in_tlab` the most that one TLAB can have held.
static __always_inline struct weights weigh(struct position *last, __u64 size, __u64 between, __u64 in_tlab)
{
    __u64 unsampled = last->unsampled + between;
    last->unsampled = 0;
    // C1's code and the interpreter can take memory from eden without calling the JVM.
    if (between > last->free) {
        __u64 seen = size > in_tlab ? 0 : between < in_tlab ? between : in_tlab;
        return (struct weights){ size + seen, unsampled - seen };
    }
    bool would_have_fitted = between + size + MAX_ROUNDING_BYTES <= last->free;
    if (would_have_fitted)
        return (struct weights){ size, unsampled };
    if (size <= between)
        return (struct weights){ .sample = size + unsampled };
    last->unsampled = unsampled;
    return (struct weights){ .sample = size };
}

// A loop that allocates the same sizes in every turn can fall into step with the TLABs, so that the same few objects
// always hit. Returns whether a recent hit had the same class and size, and overhung the TLAB's end by as much.
static __always_inline bool repeats(struct tlab_state *state, __u64 klass, __u64 size, __u64 between)
{
    __u64 signature = klass ^ size << 40 ^ (between + size - state->position.free) << 20, matches = 0;
    for (int i = 0; i < RECENT_HITS; i++) {
        // This has no branch, since the verifier would follow every combination of them.
        __u64 difference = state->recent[i] ^ signature;
        barrier_var(difference);
        matches |= (difference - 1) & ~difference;
    }
    state->recent[state->hits++ % RECENT_HITS] = signature;
    return matches >> 63;
}

static __always_inline __u64 random_below(__u64 limit)
{
    return ((__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32()) % limit;
}

// Keeps small weights at random, and raises them to match, so that the rate of samples is bounded.
static __always_inline __u64 thin(__u64 weight, __u64 interval)
{
    return weight >= interval ? weight : random_below(interval) < weight ? interval : 0;
}

// Decides whether to take a snapshot, and if so fills in `params`. Returns 0 for none.
__noinline int prepare_allocation(struct sample_params *params, const struct hit *hit)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 pid = process_id(task);
    if (!params || !hit || !pid)
        return 0;
    init_params(params, task, bpf_get_current_task(), pid, RECORD_ALLOCATION);
    const struct target_entry *entry = pid_config_of(&params->record);
    if (!entry || !entry->tlabs.interval)
        return 0;
    const struct tlab_config *config = &entry->tlabs;
    __u64 thread = user_word(params->tls + entry->jvm_offsets.thread_slot);
    struct tlab_state *state = bpf_task_storage_get(&tlab_states, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!thread || !state)
        return 0;

    __u64 top = user_word(thread + config->top), in_tlab = top - user_word(thread + config->start), size = 0;
    __u64 allocated = user_word(thread + config->allocated_bytes);
    struct position now = { .count = allocated + in_tlab, .free = user_word(thread + config->end) - top };
    // Since 8u262, the sizes stand between the object's address and the thread.
    bool has_address = hit->arguments[0] >= config->heap_start;
    if (hit->probe == PROBE_NEW_TLAB) {
        has_address &= hit->arguments[3] == thread;
        in_tlab = has_address ? hit->arguments[1] : hit->arguments[0];
        size = has_address ? hit->arguments[2] : hit->arguments[1];
        // The old TLAB has been retired. Whether the new one is in place yet differs between vendors.
        now.count = allocated + size;
        now.free = in_tlab - size > config->reserve ? in_tlab - size - config->reserve : 0;
    } else if (hit->probe == PROBE_OUTSIDE_TLAB) {
        size = has_address && hit->arguments[2] == thread ? hit->arguments[1] : hit->arguments[0];
    }

    // What an older thread has allocated before its first hit may be older than the recording.
    struct position *last = &state->position;
    bool is_first = !last->count && task->start_time < config->since_ns;
    __u64 between = !is_first && now.count - size > last->count ? now.count - size - last->count : 0;
    if (size <= between)
        params->flags |= repeats(state, hit->klass, size, between) ? SNAPSHOT_REPEATS : SNAPSHOT_VARIES;
    struct weights weights = weigh(last, size, between, in_tlab);
    if (hit->probe == PROBE_THREAD_EXIT)
        weights = (struct weights){ .unseen = weights.sample + weights.unseen };
    last->count = now.count;
    last->free = now.free;

    // One snapshot stands for both weights, and is of either kind in their proportion.
    __u64 total = weights.sample + weights.unseen;
    params->weight = thin(total, config->interval << sample_shift);
    if (total && random_below(total) < weights.unseen)
        params->flags |= SNAPSHOT_UNSEEN_BYTES;
    return params->weight != 0;
}

SEC("uprobe")
int weft_tlab(struct pt_regs *context)
{
    GUARD_AGAINST_PROBES;
    struct sample_params params = { .kernel_link = link_register(context) };
    const struct hit hit = { bpf_get_attach_cookie(context),
                             PT_REGS_PARM1(context),
                             { PT_REGS_PARM2(context), PT_REGS_PARM3(context), PT_REGS_PARM4(context),
                               PT_REGS_PARM5(context) } };
    if (!prepare_allocation(&params, &hit))
        return 0;
    send_span(this_ring(), &params);
    if (!take_snapshot(context, this_ring(), &params))
        count_drop(DROP_RING_FULL);
    return 0;
}
