// The source of safepoint events. It tells BPF where one JVM keeps its counters, unwinds the samples of late threads,
// and passes BPF's records on to a safepoint_tracker in their order.
#include "base/clock.h"
#include "hotspot/jvm.h"
#include "model/frames.h"
#include "recorder/safepoint_tracker.h"
#include "recorder/source.h"
#include "recorder/thread_names.h"

#define MAX_BACKLOG_NS (5 * SECOND)
#define MAX_BACKLOG_RECORDS 4096
#define PART_NS SECOND // a safepoint that goes on is written in parts of at least this length
#define GAP_TOPIC "safepoints"

struct safepoint_source {
    struct process_state *process;
    bool is_settled;                   // the JVM is watched, or cannot be
    uint32_t vm_thread;                // while BPF watches the JVM; otherwise 0
    struct safepoint_tracker *tracker; // NULL until BPF does
    ARRAY(struct record *) records;    // copies, oldest first
};

static void *open_source(struct process_state *process)
{
    if (!process->session->capture || !process->session->options.sampling.safepoints)
        return NULL;
    struct safepoint_source *source = mem_new(struct safepoint_source);
    source->process = process;
    return source;
}

static void stop_watching(struct safepoint_source *source)
{
    const struct process_state *process = source->process;
    if (source->vm_thread)
        capture__unwatch_safepoints(process->session->capture, target__view(process->target)->pid, source->vm_thread);
    source->vm_thread = 0;
}

static void free_source(void *state)
{
    struct safepoint_source *source = state;
    array__each (record, &source->records)
        free(*record);
    array__free(&source->records);
    safepoint_tracker__free(source->tracker);
    stop_times__free(&source->process->stop_times);
    free(source);
}

static void take(void *state, const struct record *record, __attribute__((unused)) const struct thread *waker)
{
    struct safepoint_source *source = state;
    if (!source->tracker || !record__is_of_safepoint(record))
        return;
    const struct snapshot *snapshot = record__snapshot(record);
    if (!snapshot)
        safepoint_tracker__note_time(source->tracker, (const struct safepoint_record *)record);
    array__push(&source->records,
                mem_copy(record, snapshot ? snapshot__size(snapshot) : sizeof(struct safepoint_record)));
}

static void give_up(struct safepoint_source *source, const char *reason)
{
    source->is_settled = true;
    if (target__alive(source->process->target))
        process_sink__open_gap(source->process->emitter, GAP_TOPIC, "safepoint", "safepoints are not recorded: %s",
                               reason);
}

static void watch(struct safepoint_source *source, const struct jvm *jvm)
{
    struct process_state *process = source->process;
    const struct target_view *view = target__view(process->target);
    struct remote_mem *remote = jvm->vm.remote;
    const struct mapping *libjvm = address_space__library(view->space, LIBRARY_JVM);
    if (!libjvm)
        return;
    struct safepoint_layout layout;
    uint64_t failed_reads = stalls__failures(view->memory_stalls);
    remote_mem__begin(remote, &view->memory);
    const char *obstacle =
        safepoint_layout__find(&layout, &jvm->vm.offsets, &view->memory, libjvm->start - libjvm->offset, remote);

    struct safepoint_watch watch = { .offsets = layout.offsets };
    watch.offsets.vm_thread = obstacle ? 0 : target__outer_tid(process->target, (pid_t)layout.offsets.vm_thread);
    watch.offsets.thread_slot = jvm->jvm_offsets.thread_slot;
    remote_mem__begin(remote, &view->memory);
    safepoint_layout__read_state(&layout, remote, &watch);
    if (stalls__failures(view->memory_stalls) != failed_reads) // a later poll tries again
        return;
    if (obstacle || !watch.offsets.vm_thread) {
        if (obstacle && remote_mem__word(remote, jvm->vm.offsets.static_java_heap)) // or else the JVM is exiting
            give_up(source, obstacle);
        source->is_settled = true;
        return;
    }
    if (!capture__watch_safepoints(process->session->capture, view->pid, &watch)) {
        give_up(source, "there are too many JVMs at once");
        return;
    }
    source->is_settled = true;
    source->vm_thread = process->stop_times.vm_thread = watch.offsets.vm_thread;
    source->tracker = safepoint_tracker__new(process->emitter, &process->stop_times, &layout);
    uint64_t started_ns = layout.started_ms * MILLISECOND - clock_epoch_offset_ns();
    if (started_ns > process->session->opened_ns && started_ns < clock_now_ns())
        safepoint_tracker__take_earlier(source->tracker, watch.before, started_ns);
}

// Returns false if the record must wait for a file to load.
static bool pass_on(struct safepoint_source *source, const struct record *record, bool last_chance)
{
    const struct process_state *process = source->process;
    struct walk walk = { .snapshot = record__snapshot(record), .last_chance = last_chance };
    if (!walk.snapshot) {
        const struct agent_request *agent = &process->config.agent; // an agent reports the pauses itself
        safepoint_tracker__take(source->tracker, (const struct safepoint_record *)record,
                                !process->agent && !agent->allocations && !agent->live);
        return true;
    }
    unwinder__walk(process->unwinder, &walk, 1);
    if (walk.outcome == WALK_PENDING)
        return false;
    const struct thread *thread = process_sink__thread(process->emitter, record->tid, walk.snapshot->thread_name);
    thread = thread_names__of(process->thread_names, process_state__jvm(process), thread, walk.snapshot);
    safepoint_tracker__take_sample(source->tracker, walk.snapshot, thread, walk.stack);
    return true;
}

static enum poll_urgency poll_source(void *state, enum retry retry, uint64_t now_ns)
{
    struct safepoint_source *source = state;
    const struct process_state *process = source->process;
    if (!source->is_settled && process->is_jvm && !process->ended_ns && !process->config.is_forked_without_exec) {
        if (process_state__jvm(process))
            watch(source, process_state__jvm(process));
        else if (unwinder__is_unsupported_jvm(process->unwinder))
            give_up(source, process->config.agent.java_stacks ? "--java-stacks=agent keeps weft from reading the JVM"
                                                              : "weft cannot read this JVM");
    }

    size_t done = 0, count = source->records.count;
    for (; done < count; done++) {
        struct record *record = source->records.items[done];
        if (!pass_on(source, record,
                     retry == RETRY_LAST || now_ns > record->time_ns + MAX_BACKLOG_NS ||
                         count - done > MAX_BACKLOG_RECORDS))
            break;
        free(record);
    }
    if (done)
        memmove((void *)source->records.items, (void *)(source->records.items + done),
                (count - done) * sizeof(struct record *));
    source->records.count -= done;

    if (process->ended_ns) {
        stop_watching(source);
        if (source->tracker && !source->records.count)
            safepoint_tracker__flush(source->tracker, process->ended_ns, PART_NS / 10);
    }
    return source->records.count ? POLL_NORMAL : POLL_IDLE;
}

static bool is_busy(const void *state)
{
    return ((const struct safepoint_source *)state)->records.count > 0;
}

static void flush(void *state, uint64_t now_ns, __attribute__((unused)) bool end_of_chunk)
{
    struct safepoint_source *source = state;
    if (source->tracker && !source->records.count)
        safepoint_tracker__flush(source->tracker, now_ns, PART_NS);
}

const struct source_ops safepoint_source = {
    .open = open_source,
    .free = free_source,
    .take = take,
    .poll = poll_source,
    .is_busy = is_busy,
    .flush = flush,
};
