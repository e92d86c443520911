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
#include "capture/programs.h"
#include "host/procfs.h"
#include "recorder/budget.h"
#include "recorder/census.h"
#include "recorder/requested.h"
#include "version.h"

#define STEP_MS 25
#define HASTY_STEP_MS 4
#define STEPS_PER_AGE 1000
#define LONGEST_STEP_MS 100
#define FLUSH_NS SECOND
#define SHORT_CHUNK_NS (5 * SECOND) // when memory is short
#define BACKLOG_LEAST_BYTES (24 * MIB)
#define READY_WITHIN_NS (2 * SECOND)     // a JVM's first samples are better with its probe in place
#define ATTACHED_WITHIN_NS (10 * SECOND) // so that all kinds of event cover the same time
#define FINISH_WITHIN_NS (3 * SECOND)    // for files to load
#define GIVE_UP_AFTER_NS (30 * SECOND)   // beyond the limits of attaching, unless a target's files do not answer

struct recorder {
    struct wiring wiring;
    struct census *census;
    struct headroom *headroom;
    const struct selector *selector;
    int worker_wake;

    enum attention attention;
    uint64_t flush_due_ns, swept_ns;
    bool looking, show_again;
    uint64_t look_due_ns, look_cost_ns;
    unsigned thinning;
    bool ran_short; // of descriptors, since the last flush
};

struct recorder_options recorder_defaults(void)
{
    enum { FRAMES = 2048 };
    return (struct recorder_options){
        .sampling = { .cpu_hz = 99, .stack_bytes = 512 * KIB },
        .agent = { .allocation_interval = DEFAULT_ALLOCATION_INTERVAL,
                   .live_objects = DEFAULT_LIVE_OBJECTS,
                   .most_frames = FRAMES,
                   .method_id_bytes = DEFAULT_METHOD_ID_BYTES },
        .most_frames = FRAMES,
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

static void record_settings(struct journal *journal, const struct recorder_options *options)
{
    const struct sampling *sampling = &options->sampling;
    struct utsname system;
    uname(&system);
    journal__set(journal, "weft", "%s", WEFT_VERSION);
    journal__set(journal, "kernel", "%s", system.release);
    journal__set(journal, "depth", "%u", options->most_frames);
    struct buffer kinds = { 0 };
    list_requested(&kinds, options, NULL);
    journal__set(journal, SETTING_EVENTS, "%s", buffer__text(&kinds));
    buffer__free(&kinds);
    if (options->has_end)
        journal__set(journal, SETTING_HAS_END, "true");
    if (sampling->cpu_hz)
        journal__set(journal, SETTING_CPU_INTERVAL, "%llu", SECOND / sampling->cpu_hz);
    if (sampling->wall_ns)
        journal__set(journal, SETTING_WALL_INTERVAL, "%" PRIu64, sampling->wall_ns);
    if (sampling->off_cpu)
        journal__set(journal, "off-CPU threshold", "%" PRIu64, sampling->off_cpu_ns);
    if (options->agent.allocations || options->agent.live)
        journal__set(journal, "allocation interval", "%" PRIu64, options->agent.allocation_interval);
    if (options->agent.locks)
        journal__set(journal, "lock threshold", "%" PRIu64, options->agent.lock_ns);
}

static int wire(struct recorder *recorder, struct error *error)
{
    struct wiring *wiring = &recorder->wiring;
    wiring->poller = epoll_create1(EPOLL_CLOEXEC);
    recorder->worker_wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (epoll_ctl(wiring->poller, EPOLL_CTL_ADD, recorder->worker_wake,
                  &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) != 0)
        return error__set(error, EMFILE, "cannot set up polling: %m; raise the limit with ulimit -n");

    wiring->profile = profile__new(wiring->options.first_id);
    wiring->files = mapped_files__new();
    wiring->loaders = workers__new("weft-loader", 2, 4096, recorder->worker_wake);
    wiring->attachers = workers__new("weft-attach", 4, 1024, recorder->worker_wake);
    workers__replace_stalled(wiring->loaders);
    workers__replace_stalled(wiring->attachers);
    if (sampling__any(&wiring->options.sampling)) {
        // First, so that the kernel's symbols are read while its verifier works.
        const struct unwind_options unwinding = { wiring->options.most_frames, wiring->options.agent.java_stacks };
        int failure = capture_check_host(&wiring->options.sampling, error);
        if (failure)
            return failure;
        wiring->unwind = unwind_shared__new(wiring->profile, wiring->loaders, unwinding);
        struct ring_layout rings = programs_ring_layout(&wiring->options.sampling);
        wiring->usual_backlog_bytes = MAX(BACKLOG_LEAST_BYTES, rings.count * rings.bytes);
        failure = capture__new(&wiring->options.sampling, wiring->poller, &wiring->capture, error);
        if (failure)
            return failure;
    }
    wiring->journal = journal__new(wiring->profile, &wiring->options, &wiring->tally);
    record_settings(wiring->journal, &wiring->options);
    recorder->census = census__new(wiring);
    budget_apply(&recorder->wiring, recorder->headroom);
    return 0;
}

int recorder__new(const struct recorder_options *options, struct recorder **result, struct error *error)
{
    struct recorder *recorder = mem_new(struct recorder);
    recorder->wiring.options = *options;
    recorder->wiring.poller = recorder->worker_wake = -1;
    capture_fit_rates(&recorder->wiring.options.sampling);
    recorder->headroom = headroom__new();
    watchdog_start();
    int failure = raise_descriptor_limit(&options->sampling, error);
    if (!failure)
        failure = headroom__fit(recorder->headroom, &recorder->wiring.options.sampling, error);
    if (!failure)
        failure = procfs_check(error);
    if (!failure)
        failure = wire(recorder, error);
    if (failure) {
        recorder__free(recorder);
        return failure;
    }
    *result = recorder;
    return 0;
}

void recorder__free(struct recorder *recorder)
{
    if (!recorder)
        return;
    struct wiring *wiring = &recorder->wiring;
    capture__free(wiring->capture);
    // A worker that waits for a target's file cannot be stopped, so all that it may still use is left to it.
    if (wiring->loaders &&
        !(workers__drain_unless_stalled(wiring->loaders) && workers__drain_unless_stalled(wiring->attachers))) {
        journal__free(wiring->journal);
        return;
    }
    census__free(recorder->census);
    workers__free(wiring->attachers);
    workers__free(wiring->loaders);
    mapped_files__free(wiring->files);
    unwind_shared__free(wiring->unwind);
    journal__free(wiring->journal);
    profile__free(wiring->profile);
    headroom__free(recorder->headroom);
    array__each (loss, &wiring->tally.losses)
        free(loss->reason);
    array__free(&wiring->tally.losses);
    array__each (name, &wiring->tally.perf_events)
        free(*name);
    array__free(&wiring->tally.perf_events);
    file_close(&wiring->poller);
    file_close(&recorder->worker_wake);
    free(recorder);
}

int recorder__add(struct recorder *recorder, pid_t pid, struct error *error)
{
    return census__add(recorder->census, pid, false, error);
}

int recorder__add_command(struct recorder *recorder, pid_t pid, struct error *error)
{
    return census__add(recorder->census, pid, true, error);
}

void recorder__select(struct recorder *recorder, const struct selector *selector)
{
    recorder->selector = selector;
    census__select(recorder->census, selector);
}

void recorder__reconsider(struct recorder *recorder)
{
    census__scan(recorder->census);
}

void recorder__open_gap(struct recorder *recorder, const char *topic, const char *affects, const char *description)
{
    journal__open_gap(recorder->wiring.journal, topic, affects, "%s", description);
}

void recorder__step_clock(struct recorder *recorder, int64_t ahead_ns)
{
    journal__step_clock(recorder->wiring.journal, ahead_ns);
}

const struct tally *recorder__tally(struct recorder *recorder)
{
    return &recorder->wiring.tally;
}

// Returns whether `wake_fd` is readable.
static bool wait_for_news(struct recorder *recorder, int wake_fd, int most_ms)
{
    struct pollfd watched[] = { { .fd = recorder->wiring.poller, .events = POLLIN },
                                { .fd = wake_fd, .events = POLLIN } };
    if (poll(watched, COUNT_OF(watched), most_ms) <= 0 || !watched[0].revents)
        return watched[1].revents;
    struct epoll_event events[256];
    int count = epoll_wait(recorder->wiring.poller, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.u64)
            census__note_exit(recorder->census, (pid_t)events[i].data.u64);
    }
    return watched[1].revents;
}

static void work(struct recorder *recorder, bool last, uint64_t now_ns)
{
    workers__reap(recorder->wiring.attachers);
    enum retry retry = workers__reap(recorder->wiring.loaders) ? RETRY_NOW : RETRY_IF_DUE;
    recorder->attention = census__work(recorder->census, last ? RETRY_LAST : retry, now_ns);
}

static void note_missing_probe(void *context, uint32_t record_type, const char *reason)
{
    struct wiring *wiring = context;
    const char *event = wiring->options.sampling.events[record_type - RECORD_EVENT];
    journal__open_gap(wiring->journal, event, "perf", "%s is not probed: %s", event, reason);
}

static void tend_probes(struct recorder *recorder, bool last)
{
    capture__tend_probes(recorder->wiring.capture, (struct probe_listener){ note_missing_probe, &recorder->wiring },
                         last);
}

// Returns the time up to which everything has been taken in.
static uint64_t drain(struct recorder *recorder)
{
    struct capture *capture = recorder->wiring.capture;
    uint64_t now_ns = clock_now_ns();
    if (capture) {
        const arrival_array *arrivals = capture__gather(capture, now_ns);
        bool opened_any = false;
        array__each (arrival, arrivals) {
            census__take(recorder->census, arrival);
            opened_any |= arrival->change != NULL;
        }
        recorder->ran_short |= opened_any && is_short_of_descriptors(recorder);
    }
    work(recorder, false, now_ns);
    if (capture) {
        capture__release(capture);
        tend_probes(recorder, false);
    }
    return now_ns;
}

// A look costs a little for every thread. Where that is cheap it is done often, so that a process that ends soon has
// its sleepers' stacks walked while it lives.
static void look_at_sleepers(struct recorder *recorder, bool now)
{
    if (!sampling__waits(&recorder->wiring.options.sampling))
        return;
    uint64_t start_ns = clock_now_ns();
    if (!recorder->looking) {
        if (!census__take_news(recorder->census) && !now && start_ns < recorder->look_due_ns)
            return;
        recorder->show_again |= census__take_returners(recorder->census);
        bool begun =
            capture__begin_look(recorder->wiring.capture, census__only_pid(recorder->census), recorder->show_again);
        journal__lose(recorder->wiring.journal,
                      "looks at sleeping threads that failed; raise ulimit -n, or free some memory", !begun);
        recorder->show_again &= !begun;
        recorder->look_cost_ns = 0;
    }
    recorder->looking = capture__continue_look(recorder->wiring.capture);
    recorder->look_cost_ns += clock_now_ns() - start_ns;
    recorder->look_due_ns = start_ns + 100 * MILLISECOND + 500 * recorder->look_cost_ns;
}

int recorder__start(struct recorder *recorder, struct jfr_destination *destination, int wake_fd, struct error *error)
{
    struct capture *capture = recorder->wiring.capture;
    journal__set_destination(recorder->wiring.journal, destination);
    if (recorder->selector) {
        int failure = capture ? capture__watch_host(capture, recorder->selector->wants_all, error) : 0;
        if (failure)
            return failure;
        census__scan(recorder->census);
    }

    budget_check_sharing(recorder->headroom, recorder->census);

    bool attaching = !recorder->selector && agent_request__any(&recorder->wiring.options.agent);
    uint64_t deadline_ns = drain(recorder) + (attaching ? ATTACHED_WITHIN_NS : READY_WITHIN_NS);
    while (census__is_busy(recorder->census) && !wait_for_news(recorder, wake_fd, HASTY_STEP_MS)) {
        if (drain(recorder) > deadline_ns)
            break;
    }

    int failure = capture ? capture__start(capture, error) : 0;
    if (!failure)
        look_at_sleepers(recorder, true);
    return failure;
}

static void check_health(struct recorder *recorder, uint64_t now_ns)
{
    static const char *const reasons[LOSS_COUNT] = {
        [LOSS_RING_FULL] = "samples dropped: the BPF ring was full",
        [LOSS_WAIT_END] = "ends of waits dropped: the BPF ring was full",
        [LOSS_TOO_MANY_TARGETS] = LOSS_TEXT_TOO_MANY_TARGETS,
        [LOSS_RECURSION] = "hits of kprobes and tracepoints skipped: they fired inside weft's own BPF programs",
    };
    struct wiring *wiring = &recorder->wiring;
    struct capture_health health = capture__tend(wiring->capture);
    for (int reason = 0; reason < LOSS_COUNT; reason++)
        journal__lose(wiring->journal, reasons[reason], health.losses[reason]);
    journal__lose(wiring->journal, "seconds in which processes and files may have been missed; raise ulimit -n",
                  recorder->ran_short);
    recorder->ran_short = false;
    journal__lose(wiring->journal,
                  "ms in which the kernel throttled sampling on a CPU, so totals are too low; sample less often, or "
                  "raise kernel.perf_event_max_sample_rate",
                  (health.throttled_ns + MILLISECOND - 1) / MILLISECOND);
    journal__lose(wiring->journal, "pauses of a uprobe while its file was rewritten", health.probe_interruptions);
    budget_report_tables(wiring, recorder->headroom);
    if (health.missed_changes)
        census__recover(recorder->census);
    if (health.losses[LOSS_WAIT_END]) {
        struct subject *subject;
        for (size_t i = 0; (subject = census__subject(recorder->census, i)); i++)
            subject__forget_sleepers(subject, now_ns);
        recorder->show_again = true;
    }

    journal__lose(wiring->journal, "seconds at a lower rate, with greater weights: weft was overloaded",
                  health.thinning > 0);
    if (health.thinning > recorder->thinning) {
        recorder->thinning = health.thinning;
        log_warning("overloaded, so keeping one sample in %u for now; totals are weighted to stay right",
                    1U << health.thinning);
    }
    wiring->tally.bpf_ns = capture__run_time_ns(wiring->capture);
}

static void flush(struct recorder *recorder, uint64_t now_ns)
{
    struct wiring *wiring = &recorder->wiring;
    if (wiring->capture)
        check_health(recorder, now_ns);
    census__tend(recorder->census);
    budget_check_sharing(recorder->headroom, recorder->census);

    bool ready = journal__ready(wiring->journal);
    // Names and stacks can only be forgotten between chunks.
    bool must_sweep = wiring->memory_is_short && now_ns > recorder->swept_ns + SHORT_CHUNK_NS;
    bool end_of_chunk = ready && (must_sweep || journal__chunk_is_due(wiring->journal, now_ns + FLUSH_NS / 4));
    struct subject *subject;
    for (size_t i = 0; (subject = census__subject(recorder->census, i)); i++)
        subject__settle(subject, now_ns, end_of_chunk);
    if (ready)
        journal__cut(wiring->journal, now_ns, end_of_chunk ? JFR_END_CHUNK : JFR_FLUSH);
    if (!end_of_chunk)
        return;

    for (size_t i = 0; (subject = census__subject(recorder->census, i)); i++)
        subject__begin_chunk(subject, now_ns);
    profile__sweep(wiring->profile);
    mapped_files__trim(wiring->files);
    recorder->swept_ns = now_ns;
    if (wiring->memory_is_short)
        malloc_trim(0);
}

// A JVM gives about a millisecond's notice of its exit, and takes the names of new code with it. Steps of a small part
// of its age keep the samples that still wait then to as small a part of all, but none need be shorter than a sample.
static int warming_step_ms(const struct recorder *recorder)
{
    const struct warming_jvm *jvm = &recorder->wiring.warming_jvm;
    uint64_t now_ns = clock_now_ns(), cpu_hz = recorder->wiring.options.sampling.cpu_hz;
    if (!cpu_hz || now_ns >= jvm->until_ns)
        return STEP_MS;
    uint64_t step_ns = MAX((now_ns - jvm->start_ns) / STEPS_PER_AGE, SECOND / cpu_hz);
    return (int)MIN(MAX(step_ns / MILLISECOND, HASTY_STEP_MS), STEP_MS);
}

// A sample that waits may outlive its code or its process. At a low rate waking costs more than the samples do, and a
// longer step puts no more of them at risk than the usual one does at 99 Hz.
static int step_ms(const struct recorder *recorder)
{
    const struct sampling *sampling = &recorder->wiring.options.sampling;
    if (recorder->looking)
        return 0;
    if (recorder->attention == ATTENTION_HASTE)
        return HASTY_STEP_MS;
    int warming_ms = warming_step_ms(recorder);
    if (warming_ms < STEP_MS)
        return warming_ms;
    if (recorder->attention != ATTENTION_NONE || !sampling->cpu_hz || sampling__waits(sampling) ||
        sampling->event_count)
        return STEP_MS;
    return (int)MIN(MAX(STEP_MS * 99 / sampling->cpu_hz, STEP_MS), LONGEST_STEP_MS);
}

int recorder__step(struct recorder *recorder, int wake_fd, struct error *error)
{
    // The output is a recording from the first moment.
    if (!recorder->flush_due_ns) {
        recorder->flush_due_ns = clock_now_ns() + FLUSH_NS;
        journal__cut(recorder->wiring.journal, clock_now_ns(), JFR_FLUSH);
    }

    wait_for_news(recorder, wake_fd, step_ms(recorder));
    uint64_t woken_ns = clock_now_ns();
    bool flush_is_due = woken_ns >= recorder->flush_due_ns;
    look_at_sleepers(recorder, flush_is_due);
    uint64_t now_ns = drain(recorder);
    if (flush_is_due) {
        flush(recorder, now_ns);
        recorder->flush_due_ns += (now_ns - recorder->flush_due_ns) / FLUSH_NS * FLUSH_NS + FLUSH_NS;
    }
    if (clock_now_ns() - woken_ns > 2 * STEP_MS * MILLISECOND)
        log_debug("a step took %s%s", format_time(clock_now_ns() - woken_ns).text,
                  flush_is_due ? ", with a flush" : "");
    int failure = journal__failure(recorder->wiring.journal, error);
    if (failure || !headroom__update(recorder->headroom, now_ns))
        return failure;
    budget_apply(&recorder->wiring, recorder->headroom);
    return headroom__check(recorder->headroom, error);
}

int recorder__finish(struct recorder *recorder, struct error *error)
{
    struct wiring *wiring = &recorder->wiring;
    uint64_t end_ns, deadline_ns = clock_now_ns() + FINISH_WITHIN_NS;
    do {
        look_at_sleepers(recorder, true);
        end_ns = drain(recorder);
    } while (recorder->looking && end_ns < deadline_ns);

    if (wiring->capture) {
        tend_probes(recorder, true);
        check_health(recorder, end_ns);
    }
    census__end_all(recorder->census, end_ns);
    work(recorder, false, clock_now_ns());
    if (wiring->capture)
        capture__stop(wiring->capture);
    while (census__is_busy(recorder->census) && clock_now_ns() < end_ns + GIVE_UP_AFTER_NS) {
        wait_for_news(recorder, -1, HASTY_STEP_MS);
        work(recorder, clock_now_ns() > deadline_ns, clock_now_ns());
    }
    journal__cut(wiring->journal, clock_now_ns(), JFR_END_RECORDING);
    return journal__close(wiring->journal, error);
}
