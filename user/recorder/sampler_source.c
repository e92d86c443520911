// The source of CPU, wall-clock, off-CPU, lock and perf events: it unwinds the samples that BPF has taken of one
// process, and keeps that process's entry in BPF's map of targets up to date.
#include <string.h>

#include "recorder/deferred_reads.h"
#include "recorder/sample_queue.h"
#include "recorder/span_source.h"

struct sampler {
    struct process_state *process;
    struct unwinder *unwinder;
    struct offcpu_tracker *tracker;
    struct lock_tracker *locks; // NULL unless BPF can record locks
    struct thread_names *names;
    struct pin_tracker *pins;
    struct sample_queue *queue;
    uint64_t threads_named;    // the process's `threads_begun` at the last scan of its threads, plus 1
    struct target_entry entry; // as BPF has it
    uint64_t mappings_seen, wait_ends_lost_ns;
    bool is_preparing, has_backlog;
};

static void write_entry(const struct sampler *sampler)
{
    const struct process_state *process = sampler->process;
    if (!capture__set_target(process->session->capture, target__view(process->target)->pid, &sampler->entry) &&
        process->config.needs_entry)
        process_sink__count_loss(process->emitter, LOSS_TOO_MANY_PROCESSES, 1);
}

static void *open_sampler(struct process_state *process)
{
    struct session *session = process->session;
    if (!session->capture)
        return NULL;
    struct sampler *sampler = mem_new(struct sampler);
    sampler->process = process;
    sampler->unwinder = unwinder__new(session->unwind, target__view(process->target), process->emitter);
    process->unwinder = sampler->unwinder;
    sampler->tracker = offcpu_tracker__new(&session->options.sampling, process->emitter, process->config.start_ns);
    process->thread_names = sampler->names = thread_names__new(process->target, process->emitter);
    sampler->pins = pin_tracker__new(process);
    offcpu_tracker__use_stop_times(sampler->tracker, &process->stop_times);
    sampler->locks = session->options.sampling.locks ? lock_tracker__new(process) : NULL;
    sampler->queue = sample_queue__new(session, process->emitter, sampler->unwinder, sampler->tracker, sampler->locks,
                                       sampler->names, sampler->pins);
    sample_queue__send_mallocs(sampler->queue, &process->native_blocks);
    sample_queue__use_spans(sampler->queue, &process->spans);
    sampler->wait_ends_lost_ns = session->wait_ends_lost_ns;
    sampler->entry.flags = process->config.follow ? TARGET_FOLLOW : 0;
    if (process->config.needs_entry && target__pidfd(process->target) >= 0)
        write_entry(sampler);
    return sampler;
}

static void free_sampler(void *source)
{
    struct sampler *sampler = source;
    sample_queue__free(sampler->queue);
    pin_tracker__free(sampler->pins);
    thread_names__free(sampler->names);
    offcpu_tracker__free(sampler->tracker);
    lock_tracker__free(sampler->locks);
    unwinder__free(sampler->unwinder);
    free(sampler);
}

static void take(void *source, const struct record *record, const struct thread *waker)
{
    struct sampler *sampler = source;
    const struct process_state *process = sampler->process;
    const struct wait *wait = (const struct wait *)record;
    struct buffer whole = { 0 };
    if (record->type == RECORD_WAIT_ONGOING && wait->info.flags & WAIT_READS_DEFERRED &&
        complete_deferred_reads(wait, &sampler->entry, &target__view(process->target)->memory,
                                process->session->capture, &whole))
        record = (const struct record *)whole.bytes;
    if (sampler->locks)
        lock_tracker__take(sampler->locks, record);
    if (!record__is_of_lock(record) && !record__is_of_safepoint(record) && record->type != RECORD_EXIT &&
        record->type != RECORD_SPAN)
        sample_queue__add(sampler->queue, record, waker, whole.size > 0);
    buffer__free(&whole);
}

// A new mapping may be libjvm, or a file that a uprobe is waiting for.
static void follow_mappings(struct sampler *sampler)
{
    const struct process_state *process = sampler->process;
    const struct target_view *view = target__view(process->target);
    if (process->ended_ns || sampler->mappings_seen == address_space__changes(view->space))
        return;
    sampler->mappings_seen = address_space__changes(view->space);
    sampler->is_preparing = process->is_jvm;
    capture__place_probes(process->session->capture, view);
}

// Tells BPF what unwinding has found out: where the stacks end, which makes samples smaller, and which words of the
// JVM to copy with each sample.
static void update_entry(struct sampler *sampler)
{
    const struct process_state *process = sampler->process;
    const struct jvm_offsets *jvm_offsets = unwinder__jvm_offsets(sampler->unwinder);
    uint64_t tls_gap = sample_queue__tls_gap(sampler->queue);
    struct lock_config locks = sampler->locks ? *lock_tracker__config(sampler->locks) : (struct lock_config){ 0 };
    bool has_locks = locks.threshold_ns || sampler->entry.locks.threshold_ns;
    if (process->ended_ns || (!jvm_offsets && !has_locks && !(tls_gap && process->is_identified)))
        return;

    struct target_entry entry = {
        .flags = sampler->entry.flags | TARGET_HAS_CONFIG, .tls_gap = tls_gap, .locks = locks, .tlabs = process->tlabs
    };
    entry.exec_count = process->is_identified ? process->exec_count : EXEC_COUNT_ANY;
    entry.jvm_offsets = jvm_offsets ? *jvm_offsets : sampler->entry.jvm_offsets;
    if (memcmp(&entry, &sampler->entry, sizeof(entry)) != 0) {
        sampler->entry = entry;
        write_entry(sampler);
    }
}

static void limit_steps(const struct sampler *sampler, uint64_t now_ns)
{
    const struct process_state *process = sampler->process;
    if (process->ended_ns || !process->is_identified)
        return;
    struct step_limits *limits = &process->session->step_limits;
    step_limits__note_process(limits, process->kernel_start_ns, unwinder__new_code_ns(sampler->unwinder), now_ns);
    step_limits__note_unloading(limits, unwinder__unloading_ns(sampler->unwinder));
}

// Waits name other threads than the sampled one: the thread that woke it, or that holds its lock.
static void name_new_threads(struct sampler *sampler)
{
    const struct process_state *process = sampler->process;
    struct jvm *jvm = unwinder__jvm(sampler->unwinder);
    if (jvm && !process->ended_ns && sampling__waits(&process->session->options.sampling) &&
        sampler->threads_named != process->threads_begun + 1 && thread_names__scan(sampler->names, jvm))
        sampler->threads_named = process->threads_begun + 1;
}

static bool is_busy(const void *source)
{
    const struct sampler *sampler = source;
    return sampler->is_preparing || sampler->has_backlog;
}

static void reset_trackers(struct sampler *sampler, uint64_t time_ns)
{
    offcpu_tracker__reset(sampler->tracker, time_ns);
    pin_tracker__reset(sampler->pins, time_ns);
    if (sampler->locks)
        lock_tracker__reset(sampler->locks, time_ns);
}

static enum poll_urgency poll_sampler(void *source, enum retry retry, uint64_t now_ns)
{
    struct sampler *sampler = source;
    const struct process_state *process = sampler->process;
    follow_mappings(sampler);
    if (sampler->is_preparing)
        sampler->is_preparing = !process->ended_ns && !unwinder__prepare(sampler->unwinder);
    sampler->process->is_preparing = sampler->is_preparing;
    name_new_threads(sampler);
    struct agent_client *java_stacks = process->config.agent.java_stacks ? process->agent : NULL;
    sampler->has_backlog = sample_queue__walk(sampler->queue, java_stacks, retry, now_ns);
    bool awaits_locks = sampler->locks && lock_tracker__poll(sampler->locks, !sampler->is_preparing, now_ns);
    update_entry(sampler);
    limit_steps(sampler, now_ns);
    if (process->ended_ns && !sampler->has_backlog)
        reset_trackers(sampler, process->ended_ns);

    if (!process->ended_ns && unwinder__needs_fast_poll(sampler->unwinder))
        return POLL_FAST;
    return is_busy(sampler) || awaits_locks ? POLL_NORMAL : POLL_IDLE;
}

static bool has_span_ended(void *source, const struct blocked_span *blocked)
{
    const struct sampler *sampler = source;
    bool has_ended = span_source__has_ended(sampler->process->spans, blocked);
    if (has_ended && sampler->locks)
        lock_tracker__end_span(sampler->locks, blocked->tid, blocked->seen_ns);
    return has_ended;
}

static void flush(void *source, uint64_t now_ns, bool end_of_chunk)
{
    struct sampler *sampler = source;
    uint64_t lost_ns = sampler->process->session->wait_ends_lost_ns;
    if (sampler->wait_ends_lost_ns != lost_ns)
        reset_trackers(sampler, now_ns);
    sampler->wait_ends_lost_ns = lost_ns;
    if (!sampler->has_backlog) // which may hold the end of a wait
        offcpu_tracker__check_spans(sampler->tracker, has_span_ended, sampler, now_ns);
    offcpu_tracker__flush(sampler->tracker, now_ns, end_of_chunk);
    pin_tracker__flush(sampler->pins, now_ns, end_of_chunk);
    if (sampler->locks) {
        lock_tracker__poll(sampler->locks, !sampler->is_preparing, now_ns); // an idle process is not polled
        lock_tracker__flush(sampler->locks, now_ns, end_of_chunk);
        update_entry(sampler);
    }
}

static void begin_chunk(void *source)
{
    struct sampler *sampler = source;
    unwinder__trim(sampler->unwinder, sampler->process->session->memory_is_short);
}

const struct source_ops sampler_source = {
    .open = open_sampler,
    .free = free_sampler,
    .take = take,
    .poll = poll_sampler,
    .is_busy = is_busy,
    .flush = flush,
    .begin_chunk = begin_chunk,
};
