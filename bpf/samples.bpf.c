// Samples that a perf event triggers: clock ticks, counters, tracepoints and probes. The attachment's cookie is the
// type of the records to make.
#include "snapshot.h"
#include "waits.h"

#define WINDOW_NS 100000000ULL
#define KEPT_PER_WINDOW 100 // of one event on one CPU, before each further hundred halves the chance
#define RARITY_MOST 24

// Tracepoints and probes run their program on every hit, so for them the period is kept here.
const volatile __u64 event_periods[EVENTS_MOST] = { 0 };

struct flood {
    __u64 window;
    __u64 hits;
    __u32 kept;
    __u32 rarity; // one hit in 2^rarity is kept
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, EVENTS_MOST);
    __type(key, __u32);
    __type(value, struct flood);
} floods SEC(".maps");

static __always_inline bool one_in_two_to_the(__u32 power)
{
    return (bpf_get_prandom_u32() & ((1ULL << power) - 1)) == 0;
}

// Returns how many hits this one stands for, or 0 to pass it over. Each hit's chance is fixed before it is drawn and
// its weight is the inverse, so totals are unbiased however the chance moves.
static __always_inline __u64 weigh_event(__u32 index)
{
    struct flood *flood = bpf_map_lookup_elem(&floods, &index);
    if (!flood)
        return 0;
    __u64 period = event_periods[index % EVENTS_MOST];
    if (period > 1 && ++flood->hits % period != 0)
        return 0;

    __u64 window = bpf_ktime_get_ns() / WINDOW_NS;
    if (window != flood->window) {
        if (window != flood->window + 1)
            flood->rarity = 0;
        else if (flood->rarity > 0 && flood->kept < KEPT_PER_WINDOW / 2)
            flood->rarity--;
        flood->window = window;
        flood->kept = 0;
    }

    __u32 rarity = flood->rarity + thinning;
    if (!one_in_two_to_the(rarity))
        return 0;
    if (++flood->kept % KEPT_PER_WINDOW == 0 && flood->rarity < RARITY_MOST)
        flood->rarity++;
    return 1ULL << rarity;
}

// Starts a plan for the current task, and returns 0 if there is to be no sample.
__noinline int plan_sample(struct plan *plan, __u32 type)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 pid = process_id(task);
    if (!plan || !is_target(pid))
        return 0;

    __u32 power = thinning;
    if (type >= RECORD_EVENT)
        plan->weight = weigh_event(type - RECORD_EVENT);
    else
        plan->weight = !power || one_in_two_to_the(power) ? 1ULL << power : 0;
    if (wall_ns && type == RECORD_WALL)
        plan->weight *= weigh_wall_sample(task);
    if (!plan->weight)
        return 0;
    start_plan(plan, task, bpf_get_current_task(), pid, type);
    return 1;
}

static __always_inline void sample(void *context, void *(*ring)(void), bool in_kernel, __u64 link)
{
    struct plan plan = { .in_kernel = in_kernel, .kernel_link = link };
    if (plan_sample(&plan, bpf_get_attach_cookie(context)) && !take_snapshot(context, ring(), &plan))
        lose(LOSS_RING_FULL);
}

static __always_inline void sample_kernel_probe(void *context, __u64 link)
{
    if (!is_in_guarded_program())
        sample(context, probe_ring, true, link);
    else if (is_target(process_id(bpf_get_current_task_btf())))
        lose(LOSS_RECURSION);
}

// The context starts with the registers of what was interrupted. A clock cannot interrupt the holder of a ring's lock,
// who has interrupts off, and in an NMI the kernel only tries the lock.
SEC("perf_event")
int weft_tick(struct pt_regs *context)
{
    sample(context, this_ring, interrupted_kernel(context), link_register(context));
    return 0;
}

// Returning 0 would hide the hit from everyone else who watches the tracepoint.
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
