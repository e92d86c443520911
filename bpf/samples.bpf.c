// The programs that a perf event triggers: clock ticks, counters, tracepoints, kprobes and uprobes. Each takes a
// snapshot of the current task. The attachment's BPF cookie is the record type to write. A kernel without cookies
// runs only the CPU clock.
#include "snapshot.h"
#include "spans.h"
#include "waits.h"

#define WINDOW_NS 100000000ULL
#define KEPT_PER_WINDOW 100 // per event and CPU; each time this many are kept in a window, the probability halves
#define MAX_RATE_SHIFT 24

// Tracepoints and probes run their program on every hit, so BPF itself counts out their sampling period.
const volatile __u64 event_periods[MAX_EVENTS] = { 0 };

struct rate_limit {
    __u64 window;
    __u64 hits;
    __u32 kept;
    __u32 shift; // one hit in 2^shift is kept
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, MAX_EVENTS);
    __type(key, __u32);
    __type(value, struct rate_limit);
} rate_limits SEC(".maps");

static __always_inline bool one_in_pow2(__u32 shift)
{
    return (bpf_get_prandom_u32() & ((1ULL << shift) - 1)) == 0;
}

// Applies the event's period and an adaptive rate limit. Returns the sample's weight, in periods, or 0 to skip the hit.
// Each hit's probability is fixed before the draw and its weight is the inverse, so totals stay unbiased however the
// probability changes.
static __always_inline __u64 weigh_event(__u32 index)
{
    struct rate_limit *limit = bpf_map_lookup_elem(&rate_limits, &index);
    if (!limit)
        return 0;
    __u64 period = event_periods[index % MAX_EVENTS];
    if (period > 1 && ++limit->hits % period != 0)
        return 0;

    __u64 window = bpf_ktime_get_ns() / WINDOW_NS;
    if (window != limit->window) {
        if (window != limit->window + 1)
            limit->shift = 0;
        else if (limit->shift > 0 && limit->kept < KEPT_PER_WINDOW / 2)
            limit->shift--;
        limit->window = window;
        limit->kept = 0;
    }

    __u32 shift = limit->shift + sample_shift;
    if (!one_in_pow2(shift))
        return 0;
    if (++limit->kept % KEPT_PER_WINDOW == 0 && limit->shift < MAX_RATE_SHIFT)
        limit->shift++;
    return 1ULL << shift;
}

// Decides whether to sample the current task, and if so fills in `params`. Returns 0 for no sample.
__noinline int prepare_sample(struct sample_params *params, __u32 type)
{
    struct task_struct *task = current_task();
    __u32 pid = process_id(task);
    if (!params || !is_target(pid))
        return 0;

    __u32 shift = sample_shift;
    if (type >= RECORD_EVENT)
        params->weight = weigh_event(type - RECORD_EVENT);
    else
        params->weight = !shift || one_in_pow2(shift) ? 1ULL << shift : 0;
    if (wall_ns && type == RECORD_WALL)
        params->weight *= weigh_wall_sample(task);
    if (!params->weight)
        return 0;
    init_params(params, task, bpf_get_current_task(), pid, type);
    return 1;
}

static __always_inline void sample(void *context, void *(*ring)(void), bool in_kernel, __u64 link)
{
    struct sample_params params = { .in_kernel = in_kernel, .kernel_link = link };
    __u32 type = has_task_helpers ? bpf_get_attach_cookie(context) : RECORD_CPU;
    if (!prepare_sample(&params, type))
        return;
    if (params.record.type != RECORD_MALLOC)
        send_span(ring(), &params);
    if (!take_snapshot(context, ring(), &params))
        count_drop(DROP_RING_FULL);
}

static __always_inline void sample_kernel_probe(void *context, __u64 link)
{
    if (!is_in_guarded_program())
        sample(context, probe_ring, true, link);
    else if (is_target(process_id(bpf_get_current_task_btf())))
        count_drop(DROP_RECURSION);
}

// The context begins with the interrupted registers. This program can safely use the shared rings: a timer cannot
// interrupt the holder of a ring's lock, which has interrupts off, and in an NMI the kernel only tries the lock.
SEC("perf_event")
int weft_tick(struct pt_regs *context)
{
    struct task_state *task_state = locks_enabled && bpf_get_attach_cookie(context) < RECORD_EVENT
                                        ? bpf_task_storage_get(&task_states, bpf_get_current_task_btf(), NULL, 0)
                                        : NULL;
    __u64 start_ns = task_state ? bpf_ktime_get_ns() : 0;
    sample(context, this_ring, interrupted_kernel(context), link_register(context));
    if (task_state)
        lock_sample(&task_state->lock, start_ns);
    return 0;
}

// Returns 1, because 0 would hide the hit from every other perf user of the tracepoint.
SEC("tracepoint")
int weft_tracepoint(void *context)
{
    sample_kernel_probe(context, 0);
    return 1;
}

SEC("kprobe")
int weft_kprobe(struct pt_regs *context)
{
    sample_kernel_probe(context, link_register(context));
    return 0;
}

SEC("uprobe")
int weft_uprobe(struct pt_regs *context)
{
    GUARD_AGAINST_PROBES;
    sample(context, this_ring, false, link_register(context));
    return 0;
}
