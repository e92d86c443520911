#include "recorder/recorder.h"

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "capture/bpf_support.h"
#include "capture/programs.h"
#include "host/procfs.h"
#include "recorder/kernel_fit.h"
#include "recorder/memory_limits.h"
#include "recorder/process_manager.h"
#include "recorder/requested.h"
#include "recorder/task_scan.h"
#include "version.h"

#define FLUSH_NS SECOND
#define SHORT_CHUNK_NS (5 * SECOND) // when memory is short
#define MIN_BACKLOG_BYTES (24 * MIB)
#define PREPARE_TIMEOUT_NS (2 * SECOND) // at the start, for BPF to be told which words of a JVM to copy
#define ATTACH_TIMEOUT_NS (10 * SECOND) // at the start, so that all kinds of event cover the same time
#define LOAD_TIMEOUT_NS (3 * SECOND)    // at the end, for the files that samples are waiting for
#define FINISH_TIMEOUT_NS (30 * SECOND) // at the end, for everything; reached only if a target hangs

struct recorder {
    struct session session;
    struct process_manager *manager;
    struct memory_guard *guard;
    const struct selector *selector;
    int worker_wake;

    enum poll_urgency urgency;
    uint64_t flush_due_ns, swept_ns;
    struct task_scan scan;
    unsigned sample_shift;
    bool lacked_descriptors; // since the last flush
};

struct recorder_options recorder_defaults(void)
{
    enum { FRAMES = 2048 };
    return (struct recorder_options){
        .sampling = { .cpu_hz = 99, .stack_bytes = 512 * KIB },
        .agent = { .allocation_interval = DEFAULT_ALLOCATION_INTERVAL,
                   .live_objects = DEFAULT_LIVE_OBJECTS,
                   .max_frames = FRAMES,
                   .method_id_bytes = DEFAULT_METHOD_ID_BYTES },
        .max_frames = FRAMES,
        .chunk_ns = 60 * SECOND,
        .chunk_bytes = 64 * MIB,
    };
}

// Each process takes three descriptors, and each file that it maps one. Running out shows as all sorts of other
// failures, so what the start needs is checked here, and the rest as it goes.
static int raise_descriptor_limit(const struct sampling *sampling, struct error *error)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    size_t per_cpu = sampling__any(sampling) ? 5 + 2 * sampling->event_count : 0;
    size_t needed = 64 + per_cpu * sysconf(_SC_NPROCESSORS_ONLN);
    if (limit.rlim_max >= needed)
        return 0;
    return error__set(error, EMFILE, "weft may open %zu files and needs at least %zu; raise the limit with ulimit -n",
                      (size_t)limit.rlim_max, needed);
}

static bool is_short_of_descriptors(const struct recorder *recorder)
{
    enum { SPARE = 8 };
    SCOPED_FD lowest_free = dup(recorder->worker_wake);
    return lowest_free < 0 || lowest_free + SPARE > getdtablesize();
}

static void record_settings(struct output_writer *output, const struct recorder_options *options)
{
    const struct sampling *sampling = &options->sampling;
    struct utsname system;
    uname(&system);
    output_writer__set(output, "weft", "%s", WEFT_VERSION);
    output_writer__set(output, "kernel", "%s", system.release);
    output_writer__set(output, "depth", "%u", options->max_frames);
    struct buffer kinds = { 0 };
    list_requested(&kinds, options, NULL);
    output_writer__set(output, SETTING_EVENTS, "%s", buffer__text(&kinds));
    buffer__free(&kinds);
    if (options->has_end)
        output_writer__set(output, SETTING_HAS_END, "true");
    if (sampling->cpu_hz)
        output_writer__set(output, SETTING_CPU_INTERVAL, "%llu", SECOND / sampling->cpu_hz);
    if (sampling->wall_ns)
        output_writer__set(output, SETTING_WALL_INTERVAL, "%" PRIu64, sampling->wall_ns);
    if (sampling->off_cpu)
        output_writer__set(output, "off-CPU threshold", "%" PRIu64, sampling->off_cpu_ns);
    if (options->agent.allocations || options->agent.live)
        output_writer__set(output, "allocation interval", "%" PRIu64, options->agent.allocation_interval);
    if (sampling->malloc_interval)
        output_writer__set(output, "native allocation interval", "%" PRIu64, sampling->malloc_interval);
    if (options->agent.locks)
        output_writer__set(output, "lock threshold", "%" PRIu64, options->agent.lock_ns);
}

static const char *name_kernel_address(void *context, uint64_t address)
{
    const struct session *session = context;
    return capture__name_kernel_address(session->capture, address);
}

static int open_session(struct recorder *recorder, struct error *error)
{
    static const struct source_ops *const sources[] = {
        &memory_source, &sampler_source, &span_source,   &unmounted_source, &safepoint_source,
        &tlab_source,   &agent_source,   &native_source, &death_source,     NULL
    };
    struct session *session = &recorder->session;
    session->sources = sources;
    session->now_ns = clock_now_ns;
    session->opened_ns = clock_now_ns();
    session->poller = epoll_create1(EPOLL_CLOEXEC);
    recorder->worker_wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (epoll_ctl(session->poller, EPOLL_CTL_ADD, recorder->worker_wake,
                  &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) != 0)
        return error__set(error, EMFILE, "cannot set up polling: %m; raise the limit with ulimit -n");

    session->dict = dictionary__new(session->options.first_id);
    session->files = mapped_files__new();
    session->loaders = workers__new("weft-loader", 2, 4096, recorder->worker_wake);
    session->attachers = workers__new("weft-attach", 4, 1024, recorder->worker_wake);
    workers__replace_stalled(session->loaders);
    workers__replace_stalled(session->attachers);
    if (sampling__any(&session->options.sampling)) {
        // The unwinder comes first, so that a worker can read kallsyms while the BPF verifier runs.
        struct unwind_options unwinding = { .max_frames = session->options.max_frames,
                                            .skip_java = session->options.agent.java_stacks };
        int err = capture_check_host(&session->options.sampling, error);
        if (err)
            return err;
        if (kernel_has_task_helpers())
            unwinding.kernel_namer = (struct kernel_namer){ name_kernel_address, session };
        session->unwind = unwind_shared__new(session->dict, session->loaders, unwinding);
        struct ring_layout rings = programs_ring_layout(&session->options.sampling);
        session->usual_backlog_bytes = MAX(MIN_BACKLOG_BYTES, rings.count * rings.bytes);
        err = capture__new(&session->options.sampling, session->poller, &session->capture, error);
        if (err)
            return err;
    } else {
        session->unwind = unwind_shared__new(
            session->dict, session->loaders,
            (struct unwind_options){ .max_frames = session->options.agent.max_frames, .no_kernel = true });
    }
    session->output = output_writer__new(session->dict, &session->options, &session->stats);
    session->sink = output_writer__sink(session->output);
    record_settings(session->output, &session->options);
    report_left_out(session->output, &session->options);
    recorder->manager = process_manager__new(session);
    memory_limits_apply(&recorder->session, recorder->guard);
    return 0;
}

int recorder__new(const struct recorder_options *options, struct recorder **result, struct error *error)
{
    struct recorder *recorder = mem_new(struct recorder);
    recorder->session.options = *options;
    recorder->session.poller = recorder->worker_wake = -1;
    capture_fit_rates(&recorder->session.options.sampling);
    recorder->guard = memory_guard__new();
    watchdog_start();
    int err = raise_descriptor_limit(&options->sampling, error);
    if (!err)
        err = memory_guard__fit(recorder->guard, &recorder->session.options.sampling, error);
    if (!err)
        err = procfs_check(error);
    if (!err)
        err = open_session(recorder, error);
    if (err) {
        recorder__free(recorder);
        return err;
    }
    *result = recorder;
    return 0;
}

void recorder__free(struct recorder *recorder)
{
    if (!recorder)
        return;
    struct session *session = &recorder->session;
    capture__free(session->capture);
    // A worker that waits for a target's file cannot be stopped, so all that it may still use is left to it.
    if (session->loaders &&
        !(workers__drain_unless_stalled(session->loaders) && workers__drain_unless_stalled(session->attachers))) {
        output_writer__free(session->output);
        return;
    }
    // The processes use all that follows. The workers' jobs use the files, whose tables belong to the unwinder's cache,
    // and everything holds names of the dictionary.
    process_manager__free(recorder->manager);
    workers__free(session->attachers);
    workers__free(session->loaders);
    mapped_files__free(session->files);
    unwind_shared__free(session->unwind);
    output_writer__free(session->output);
    dictionary__free(session->dict);
    memory_guard__free(recorder->guard);
    array__each (name, &session->stats.perf_events)
        free(*name);
    array__free(&session->stats.perf_events);
    file_close(&session->poller);
    file_close(&recorder->worker_wake);
    free(recorder);
}

int recorder__add(struct recorder *recorder, pid_t pid, struct error *error)
{
    return process_manager__add(recorder->manager, pid, false, error);
}

int recorder__add_command(struct recorder *recorder, pid_t pid, struct error *error)
{
    return process_manager__add(recorder->manager, pid, true, error);
}

void recorder__select(struct recorder *recorder, const struct selector *selector)
{
    recorder->selector = selector;
    process_manager__select(recorder->manager, selector);
}

void recorder__reconsider(struct recorder *recorder)
{
    process_manager__scan(recorder->manager);
}

void recorder__open_gap(struct recorder *recorder, const char *topic, const char *affects, const char *description)
{
    output_writer__open_gap(recorder->session.output, topic, affects, "%s", description);
}

void recorder__step_clock(struct recorder *recorder, int64_t ahead_ns)
{
    output_writer__step_clock(recorder->session.output, ahead_ns);
}

const struct recorder_stats *recorder__stats(struct recorder *recorder)
{
    return &recorder->session.stats;
}

// Returns whether `wake_fd` is readable.
static bool wait_for_events(struct recorder *recorder, int wake_fd, int max_ms)
{
    struct pollfd watched[] = { { .fd = recorder->session.poller, .events = POLLIN },
                                { .fd = wake_fd, .events = POLLIN } };
    if (poll(watched, COUNT_OF(watched), max_ms) <= 0 || !watched[0].revents)
        return watched[1].revents;
    struct epoll_event events[256];
    int count = epoll_wait(recorder->session.poller, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.u64)
            process_manager__note_exit(recorder->manager, (pid_t)events[i].data.u64);
    }
    return watched[1].revents;
}

static void poll_processes(struct recorder *recorder, bool last, uint64_t now_ns)
{
    workers__reap(recorder->session.attachers);
    enum retry retry = workers__reap(recorder->session.loaders) ? RETRY_NOW : RETRY_IF_DUE;
    recorder->urgency = process_manager__poll(recorder->manager, last ? RETRY_LAST : retry, now_ns);
}

static void note_missing_probe(void *context, uint32_t record_type, const char *reason)
{
    struct session *session = context;
    const char *event = session->options.sampling.events[record_type - RECORD_EVENT];
    output_writer__open_gap(session->output, event, "perf", "%s is not probed: %s", event, reason);
}

static void poll_probes(struct recorder *recorder, bool last)
{
    capture__poll_probes(recorder->session.capture, (struct probe_listener){ note_missing_probe, &recorder->session },
                         last);
}

// Hands all that the kernel has reported to the processes, and polls them. Returns the time up to which it has done so.
static uint64_t drain(struct recorder *recorder)
{
    struct capture *capture = recorder->session.capture;
    uint64_t now_ns = clock_now_ns();
    if (capture) {
        const timed_record_array *records = capture__gather(capture, now_ns);
        bool opened_any = false;
        array__each (timed, records) {
            process_manager__take(recorder->manager, timed);
            opened_any |= timed->sideband != NULL;
        }
        recorder->lacked_descriptors |= opened_any && is_short_of_descriptors(recorder);
    }
    poll_processes(recorder, false, now_ns);
    if (capture) {
        capture__release(capture);
        poll_probes(recorder, false);
    }
    return now_ns;
}

static void scan_tasks(struct recorder *recorder, bool force)
{
    task_scan__step(&recorder->scan, &recorder->session, recorder->manager, force);
}

static int hook_locks(struct recorder *recorder, struct error *error)
{
    return recorder->session.wants_locks ? capture__hook_scheduler(recorder->session.capture, error) : 0;
}

int recorder__start(struct recorder *recorder, struct chunk_sink *chunk_sink, int wake_fd, struct error *error)
{
    struct capture *capture = recorder->session.capture;
    output_writer__set_chunk_sink(recorder->session.output, chunk_sink);
    if (recorder->selector) {
        int err = capture ? capture__watch_host(capture, recorder->selector->wants_all, error) : 0;
        if (err)
            return err;
        process_manager__scan(recorder->manager);
    }

    memory_limits_check_sharing(recorder->guard, recorder->manager);

    const struct agent_request *agent = &recorder->session.options.agent;
    bool attaching = !recorder->selector && (agent_request__any(agent) || agent->malloc_hooks);
    uint64_t deadline_ns = drain(recorder) + (attaching ? ATTACH_TIMEOUT_NS : PREPARE_TIMEOUT_NS);
    while (process_manager__is_busy(recorder->manager) && !wait_for_events(recorder, wake_fd, FAST_STEP_MS)) {
        if (drain(recorder) > deadline_ns)
            break;
    }

    output_writer__start(recorder->session.output);
    // A repository always has the form that costs nothing, and dumps and uploads change it.
    if (recorder->session.has_spans && recorder->session.options.has_end)
        output_writer__put_context_in_events(recorder->session.output);
    int err = capture ? capture__start(capture, error) : 0;
    if (!err)
        err = hook_locks(recorder, error);
    recorder->session.has_started = !err;
    if (!err)
        scan_tasks(recorder, true);
    return err;
}

static void check_health(struct recorder *recorder, uint64_t now_ns)
{
    static const enum loss_reason reasons[DROP_COUNT] = {
        [DROP_RING_FULL] = LOSS_BPF_RING_FULL,
        [DROP_WAIT_END] = LOSS_BPF_WAIT_ENDS,
        [DROP_TOO_MANY_TARGETS] = LOSS_TOO_MANY_PROCESSES,
        [DROP_RECURSION] = LOSS_BPF_RECURSION,
    };
    struct session *session = &recorder->session;
    struct capture_health health = capture__tick(session->capture);
    for (int reason = 0; reason < DROP_COUNT; reason++)
        output_writer__count_loss(session->output, reasons[reason], health.losses[reason]);
    output_writer__count_loss(session->output, LOSS_DESCRIPTORS, recorder->lacked_descriptors);
    recorder->lacked_descriptors = false;
    output_writer__count_loss(session->output, LOSS_THROTTLED, (health.throttled_ns + MILLISECOND - 1) / MILLISECOND);
    output_writer__count_loss(session->output, LOSS_UPROBE_PAUSED, health.probe_interruptions);
    memory_limits_report_tables(session, recorder->guard);
    if (health.missed_changes)
        process_manager__recover(recorder->manager);
    if (health.losses[DROP_WAIT_END]) {
        session->wait_ends_lost_ns = now_ns;
        recorder->scan.report_again = true;
    }

    output_writer__count_loss(session->output, LOSS_OVERLOADED, health.sample_shift > 0);
    if (health.sample_shift > recorder->sample_shift) {
        recorder->sample_shift = health.sample_shift;
        log_warning("overloaded, so keeping one sample in %u for now; totals are weighted to stay right",
                    1U << health.sample_shift);
    }
    session->stats.bpf_ns = capture__run_time_ns(session->capture);
}

static void flush(struct recorder *recorder, uint64_t now_ns)
{
    struct session *session = &recorder->session;
    if (session->capture)
        check_health(recorder, now_ns);
    process_manager__tick(recorder->manager);
    memory_limits_check_sharing(recorder->guard, recorder->manager);

    bool ready = output_writer__ready(session->output);
    // Names and stacks can only be forgotten between chunks.
    bool must_sweep = session->memory_is_short && now_ns > recorder->swept_ns + SHORT_CHUNK_NS;
    bool end_of_chunk = ready && (must_sweep || output_writer__chunk_is_due(session->output, now_ns + FLUSH_NS / 4));
    struct profiled_process *profiled;
    for (size_t i = 0; (profiled = process_manager__at(recorder->manager, i)); i++)
        profiled_process__flush(profiled, now_ns, end_of_chunk);
    if (ready)
        output_writer__flush(session->output, now_ns, end_of_chunk ? JFR_END_CHUNK : JFR_FLUSH);
    if (!end_of_chunk)
        return;

    for (size_t i = 0; (profiled = process_manager__at(recorder->manager, i)); i++)
        profiled_process__begin_chunk(profiled, now_ns);
    dictionary__sweep(session->dict);
    mapped_files__trim(session->files);
    recorder->swept_ns = now_ns;
    if (session->memory_is_short)
        malloc_trim(0);
}

static int step_ms(const struct recorder *recorder)
{
    const struct session *session = &recorder->session;
    const struct sampling *sampling = &session->options.sampling;
    if (recorder->scan.is_running)
        return 0;
    if (recorder->urgency == POLL_FAST)
        return FAST_STEP_MS;
    bool has_only_samples = recorder->urgency == POLL_IDLE && !sampling->event_count && session->capture &&
                            !capture__hooks_scheduler(session->capture);
    if (sampling->cpu_hz)
        return step_interval_ms(&session->step_limits, sampling->cpu_hz, has_only_samples ? MAX_STEP_MS : STEP_MS,
                                clock_now_ns());
    bool has_only_safepoints = has_only_samples && sampling->safepoints && !agent_request__any(&session->options.agent);
    return has_only_safepoints ? MAX_STEP_MS : STEP_MS;
}

int recorder__step(struct recorder *recorder, int wake_fd, struct error *error)
{
    // Flush at once, so that the output is a valid recording however soon weft is killed.
    if (!recorder->flush_due_ns) {
        recorder->flush_due_ns = clock_now_ns() + FLUSH_NS;
        output_writer__flush(recorder->session.output, clock_now_ns(), JFR_FLUSH);
    }

    wait_for_events(recorder, wake_fd, step_ms(recorder));
    uint64_t woken_ns = clock_now_ns();
    bool flush_is_due = woken_ns >= recorder->flush_due_ns;
    scan_tasks(recorder, flush_is_due);
    uint64_t now_ns = drain(recorder);
    if (flush_is_due) {
        flush(recorder, now_ns);
        recorder->flush_due_ns += (now_ns - recorder->flush_due_ns) / FLUSH_NS * FLUSH_NS + FLUSH_NS;
    }
    if (clock_now_ns() - woken_ns > 2 * STEP_MS * MILLISECOND)
        log_debug("a step took %s%s", format_time(clock_now_ns() - woken_ns).text,
                  flush_is_due ? ", with a flush" : "");
    int err = output_writer__failure(recorder->session.output, error);
    if (!err)
        err = hook_locks(recorder, error);
    if (err || !memory_guard__update(recorder->guard, now_ns))
        return err;
    memory_limits_apply(&recorder->session, recorder->guard);
    return memory_guard__check(recorder->guard, error);
}

int recorder__finish(struct recorder *recorder, struct error *error)
{
    struct session *session = &recorder->session;
    uint64_t end_ns, deadline_ns = clock_now_ns() + LOAD_TIMEOUT_NS;
    do {
        scan_tasks(recorder, true);
        end_ns = drain(recorder);
    } while (recorder->scan.is_running && end_ns < deadline_ns);

    if (session->capture) {
        poll_probes(recorder, true);
        check_health(recorder, end_ns);
    }
    // The last drain has also taken what the agents sent while it ran.
    uint64_t recorded_ns = clock_now_ns();
    output_writer__end(session->output, recorded_ns);
    process_manager__end_all(recorder->manager, end_ns);
    poll_processes(recorder, false, clock_now_ns());
    if (session->capture)
        capture__stop(session->capture);
    while (process_manager__is_busy(recorder->manager) && clock_now_ns() < end_ns + FINISH_TIMEOUT_NS) {
        wait_for_events(recorder, -1, FAST_STEP_MS);
        poll_processes(recorder, clock_now_ns() > deadline_ns, clock_now_ns());
    }
    // The time that a final snapshot takes is not recorded time. But a dump reads no further than a repository's last
    // chunk says, so that must cover the snapshot.
    output_writer__flush(session->output, session->options.has_end ? recorded_ns : clock_now_ns(), JFR_END_RECORDING);
    return output_writer__close(session->output, error);
}
