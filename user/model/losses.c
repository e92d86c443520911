#include "model/losses.h"

#include <string.h>

// clang-format off
const struct loss_info loss_infos[LOSS_REASON_COUNT] = {
    [LOSS_BPF_RING_FULL] = { "bpf_ring_full", "events", "samples dropped: the BPF ring was full" },
    [LOSS_BPF_WAIT_ENDS] = { "bpf_wait_ends", "events", "ends of waits dropped: the BPF ring was full" },
    [LOSS_BPF_RECURSION] = { "bpf_recursion", "events",
        "hits of kprobes and tracepoints skipped: they fired inside weft's own BPF programs" },
    [LOSS_TOO_MANY_PROCESSES] = { "too_many_processes", "processes",
        "processes not sampled: there were too many at once" },
    [LOSS_SIDEBAND] = { "sideband_lost", "times", "gaps in the kernel's reports of mappings; they were read again" },
    [LOSS_TASK_SCAN] = { "task_scan_failed", "times",
        "scans of sleeping threads that failed; raise ulimit -n, or free some memory" },
    [LOSS_DESCRIPTORS] = { "out_of_descriptors", "seconds",
        "seconds in which processes and files may have been missed; raise ulimit -n" },
    [LOSS_THROTTLED] = { "perf_throttled", "milliseconds",
        "ms in which the kernel throttled sampling on a CPU, so totals are too low; sample less often, or raise "
        "kernel.perf_event_max_sample_rate" },
    [LOSS_OVERLOADED] = { "overloaded", "seconds",
        "seconds at a lower rate, with greater weights: weft was overloaded" },
    [LOSS_UPROBE_PAUSED] = { "uprobe_paused", "times", "pauses of a uprobe while its file was rewritten" },
    [LOSS_AGENT_ALLOCATIONS] = { "agent_ring_allocations", "events",
        "allocation samples dropped: the agent's ring was full" },
    [LOSS_AGENT_LOCKS] = { "agent_ring_locks", "events", "lock waits dropped: the agent's ring was full" },
    [LOSS_AGENT_GC_PAUSES] = { "agent_ring_gc_pauses", "events",
        "collection pauses dropped: the agent's ring was full" },
    [LOSS_AGENT_THREADS] = { "agent_ring_threads", "events", "thread names dropped: the agent's ring was full" },
    [LOSS_AGENT_ROOT_PATHS] = { "agent_ring_root_paths", "events",
        "paths to roots dropped: the agent's ring was full" },
    [LOSS_AGENT_JVMTI] = { "agent_jvmti_error", "events", "agent events dropped: the JVM answered with an error" },
    [LOSS_AGENT_STACKS] = { "agent_no_stack", "events",
        "agent events without a stack: the JVM keeps too many method ids, and would not make a Throwable" },
    [LOSS_AGENT_UNREAD] = { "agent_unread", "processes", "agents whose last events there was no time to read" },
    [LOSS_LIVE_RESET] = { "live_reset", "objects",
        "tracked objects forgotten: weft stalled, and the agent let them go" },
    [LOSS_LIVE_TABLE_FULL] = { "live_table_full", "objects", "objects not tracked: too many different stacks at once" },
    [LOSS_JAVA_STACK_STALE] = { "java_stack_stale", "events",
        "samples without Java frames: the thread had moved on when the agent looked" },
    [LOSS_JAVA_STACK_TIMEOUT] = { "java_stack_timeout", "events",
        "samples without Java frames: the agent gave none in time" },
    [LOSS_JAVA_OBJECT] = { "java_object_unread", "times",
        "reads of Java objects given up: a collection was moving them, or they had changed" },
    [LOSS_SPAN] = { "span_unread", "events",
        "events whose span, if they had one, is unknown: a collection was moving it, or weft cannot read its class" },
    [LOSS_NATIVE_SAMPLES] = { "native_samples", "events",
        "native allocations dropped: they could not be read, or there were too many at once" },
    [LOSS_NATIVE_UNTRACKED] = { "native_untracked", "objects",
        "native allocations that cannot show as leaks: there was no room to follow their frees" },
    [LOSS_OUTPUT_SLOW] = { "output_slow", "events", "events dropped: the output was too slow" },
    [LOSS_REPOSITORY_FULL] = { "repository_full", "flushes", "flushes dropped: the repository had no room" },
};
// clang-format on

struct event loss_event(struct dictionary *dict, enum loss_reason reason, uint64_t count, uint64_t time_ns)
{
    return (struct event){ .kind = EVENT_LOSS,
                           .time_ns = time_ns,
                           .count = count,
                           .name = dictionary__text(dict, loss_infos[reason].text),
                           .loss.code = dictionary__text(dict, loss_infos[reason].code) };
}

enum loss_reason event__loss_reason(const struct event *event)
{
    for (enum loss_reason reason = 0; event->loss.code && reason < LOSS_REASON_COUNT; reason++) {
        if (strcmp(event->loss.code->text, loss_infos[reason].code) == 0)
            return reason;
    }
    return LOSS_REASON_COUNT;
}
