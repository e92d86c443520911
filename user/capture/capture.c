#include "capture/capture.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/bpf_support.h"
#include "capture/cpus.h"
#include "capture/features.h"
#include "capture/programs.h"
#include "host/procfs.h"

#define MAX_SAMPLE_SHIFT 10

struct capture {
    struct sampling sampling;
    struct named_event *events;
    struct programs *programs;
    struct rings *rings;
    struct cpus *cpus;
    struct uprobes *uprobes;                 // NULL if there are none
    struct uprobes *tlab_probes;             // NULL until a JVM needs them
    ARRAY(struct bpf_link *) hooks, sources; // hooks stay attached until capture__free, sources until capture__stop
    int task_iter;                           // the task iterator's descriptor during a scan, otherwise -1
    pid_t scan_pid;
    bool scans_all;
    bool hooks_scheduler;
    int task_event; // see perf_enable_switch_hooks

    timed_record_array records;
    uint64_t losses_reported[DROP_COUNT];
    uint64_t shifted_ns, busy_ns; // when `sample_shift` last rose; when a ring was last busy or the shift last fell
};

int capture_check_host(const struct sampling *sampling, struct error *error)
{
    int err = feature__check(FEATURE_PRIVILEGE, error);
    if (!err)
        err = feature__check(FEATURE_BTF, error);
    if (!err && !sampling->allow_any_kernel)
        err = feature__check(FEATURE_SAFE_KERNEL, error);
    if (!err && procfs_own_clock_offset_ns() != 0)
        return error__set(
            error, ENOTSUP,
            "weft is in a time namespace, whose clock is not that of the kernel's samples; run it in the host's");
    return err;
}

// The kernel enforces perf_event_max_sample_rate per timer tick, and samples do not spread evenly over ticks, so half
// of the limit is safe. 100 Hz is always safe: every limit allows one sample a tick, and CONFIG_HZ is at least 100.
void capture_fit_rates(struct sampling *sampling)
{
    struct buffer text = { 0 };
    bool is_known = file_read_at(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", KIB, &text) == 0;
    uint64_t limit = strtoull(buffer__text(&text), NULL, 10), max_hz = MAX(limit / 2, 100);
    buffer__free(&text);
    bool lowers_cpu = sampling->cpu_hz > max_hz, lowers_wall = sampling->wall_ns && sampling->wall_ns < SECOND / max_hz;
    if (!is_known || !(lowers_cpu || lowers_wall))
        return;
    if (lowers_cpu)
        sampling->cpu_hz = max_hz;
    if (lowers_wall)
        sampling->wall_ns = SECOND / max_hz;
    log_warning("sampling at %" PRIu64 " Hz, because the kernel would throttle the rate that was asked for; for that "
                "rate, raise kernel.perf_event_max_sample_rate from %" PRIu64 " to twice the rate",
                max_hz, limit);
}

static int find_tracepoint(struct named_event *event, struct error *error)
{
    SCOPED_FD tracefs = tracefs_open(error);
    if (tracefs < 0)
        return tracefs;
    char *path = mem_format("events/%s/%s/id", event->place, event->symbol);
    struct buffer id = { 0 };
    int err = file_read_at(tracefs, path, KIB, &id);
    event->config = strtoull(buffer__text(&id), NULL, 10);
    buffer__free(&id);
    free(path);
    if (err)
        return error__set(error, -err, "this kernel has no tracepoint '%s'; 'perf list tracepoint' shows its own",
                          event->name);
    return 0;
}

static int read_events(struct capture *capture, struct error *error)
{
    if (capture->sampling.event_count > MAX_EVENTS)
        return error__set(error, E2BIG, "%zu events are too many; the most is %d", capture->sampling.event_count,
                          MAX_EVENTS);
    capture->events = mem_zeroed(capture->sampling.event_count, sizeof(*capture->events));
    int err = 0;
    for (size_t i = 0; i < capture->sampling.event_count && !err; i++) {
        struct named_event *event = &capture->events[i];
        err = named_event__parse(capture->sampling.events[i], event, error);
        for (size_t j = 0; j < i && !err; j++) {
            if (strcmp(capture->events[j].name, event->name) == 0)
                err = error__set(error, EINVAL, "the event '%s' is given twice; give it once", event->name);
        }
        if (!err && event->source == SOURCE_TRACEPOINT)
            err = find_tracepoint(event, error);
        if (!err && (event->source == SOURCE_KPROBE || event->source == SOURCE_UPROBE))
            err = feature__check(event->source == SOURCE_KPROBE ? FEATURE_KPROBES : FEATURE_UPROBES, error);
    }
    return err;
}

static int add_clock(struct capture *capture, uint64_t interval_ns, uint32_t record_type, struct error *error)
{
    const struct perf_event_attr clock = { .type = PERF_TYPE_SOFTWARE,
                                           .config = PERF_COUNT_SW_CPU_CLOCK,
                                           .sample_period = interval_ns,
                                           .exclude_idle = true };
    return cpus__add_sampler(capture->cpus, &clock, "cpu-clock", record_type, error);
}

static int add_samplers(struct capture *capture, struct error *error)
{
    int err = 0;
    if (capture->sampling.cpu_hz)
        err = add_clock(capture, SECOND / capture->sampling.cpu_hz, RECORD_CPU, error);
    if (!err && capture->sampling.wall_ns)
        err = add_clock(capture, capture->sampling.wall_ns, RECORD_WALL, error);

    for (size_t i = 0; i < capture->sampling.event_count && !err; i++) {
        const struct named_event *event = &capture->events[i];
        if (event->source == SOURCE_COUNTER) {
            const struct perf_event_attr counter = { .type = event->type,
                                                     .config = event->config,
                                                     .sample_period = event->period };
            err = cpus__add_sampler(capture->cpus, &counter, event->name, RECORD_EVENT + i, error);
        } else if (event->source == SOURCE_UPROBE) {
            if (!capture->uprobes)
                capture->uprobes = uprobes__new(capture->programs->progs.weft_uprobe);
            uprobes__add(capture->uprobes, event, RECORD_EVENT + i);
        }
    }
    return err;
}

static int attach_hook(const struct bpf_program *program, struct bpf_link **link, struct error *error)
{
    bool is_kprobe = bpf_program__type(program) == BPF_PROG_TYPE_KPROBE;
    *link = !bpf_program__autoload(program) ? NULL
            : is_kprobe                     ? resume_kprobe_attach(program)
                                            : bpf_program__attach(program);
    if (*link || !bpf_program__autoload(program))
        return 0;
    return error__set(error, errno, "cannot attach BPF to %s: %m; see 'weft doctor'",
                      bpf_program__section_name(program));
}

static int add_hook(struct capture *capture, const struct bpf_program *program, struct error *error)
{
    struct bpf_link *link;
    int err = attach_hook(program, &link, error);
    array__push(&capture->hooks, link);
    return err;
}

int capture__new(const struct sampling *sampling, int poller, struct capture **result, struct error *error)
{
    struct capture *capture = mem_new(struct capture);
    capture->sampling = *sampling;
    capture->task_iter = capture->task_event = -1;

    bool is_cpu_only =
        !sampling__waits(sampling) && !sampling->event_count && !sampling->safepoints && !sampling->malloc_interval;
    int err = is_cpu_only ? 0 : feature__check(FEATURE_OTHER_EVENTS, error);
    if (!err)
        err = read_events(capture, error);
    if (!err && sampling->malloc_interval)
        err = feature__check(FEATURE_UPROBES, error);
    if (!err)
        err = programs_load(sampling, capture->events, poller, &capture->programs, &capture->rings, error);
    if (!err)
        err = cpus__new(poller, &capture->cpus, error);
    if (!err)
        err = add_samplers(capture, error);
    if (!err)
        err = add_hook(capture, capture->programs->progs.weft_fork, error);
    if (!err)
        err = add_hook(capture, capture->programs->progs.weft_exit, error);
    if (!err)
        err = add_hook(capture, capture->programs->progs.weft_safepoint_switch, error);
    if (!err)
        err = add_hook(capture, capture->programs->progs.weft_safepoint_timer, error);
    if (err) {
        capture__free(capture);
        return err;
    }
    *result = capture;
    return 0;
}

void capture__stop(struct capture *capture)
{
    if (capture->cpus)
        cpus__stop(capture->cpus);
    array__each (link, &capture->sources)
        bpf_link__destroy(*link);
    array__free(&capture->sources);
    file_close(&capture->task_iter);
    file_close(&capture->task_event);
    uprobes__free(capture->uprobes);
    uprobes__free(capture->tlab_probes);
    capture->uprobes = capture->tlab_probes = NULL;
}

void capture__free(struct capture *capture)
{
    if (!capture)
        return;
    capture__stop(capture);
    array__each (link, &capture->hooks)
        bpf_link__destroy(*link);
    array__free(&capture->hooks);
    cpus__free(capture->cpus);
    programs__destroy(capture->programs);
    rings__free(capture->rings);
    array__free(&capture->records);
    free(capture->events);
    free(capture);
}

// A program on a tracepoint runs on every CPU, whichever one its perf event is for.
static struct bpf_link *attach_tracepoint(struct capture *capture, const struct named_event *event, uint32_t type,
                                          struct error *error)
{
    const struct perf_event_attr attributes = { .type = PERF_TYPE_TRACEPOINT, .config = event->config };
    int fd = perf_open(&attributes, sched_getcpu(), event->name, error);
    if (fd < 0)
        return NULL;
    LIBBPF_OPTS(bpf_perf_event_opts, options, .bpf_cookie = type);
    struct bpf_link *link = bpf_program__attach_perf_event_opts(capture->programs->progs.weft_tracepoint, fd, &options);
    if (!link) {
        error__format(error, "cannot attach BPF to the tracepoint '%s': %m; choose another", event->name);
        close(fd);
    }
    return link;
}

static struct bpf_link *attach_kprobe(struct capture *capture, const struct named_event *event, uint32_t type,
                                      struct error *error)
{
    LIBBPF_OPTS(bpf_kprobe_opts, options, .bpf_cookie = type);
    struct bpf_link *link =
        bpf_program__attach_kprobe_opts(capture->programs->progs.weft_kprobe, event->symbol, &options);
    if (!link)
        error__format(error, "this kernel has no function '%s' that can be probed (%m); /proc/kallsyms has its names",
                      event->symbol);
    return link;
}

int capture__hook_scheduler(struct capture *capture, struct error *error)
{
    if (capture->hooks_scheduler)
        return 0;
    capture->hooks_scheduler = true;
    if (bpf_program__autoload(capture->programs->progs.weft_sched_in) &&
        (capture->task_event = perf_enable_switch_hooks(error)) < 0)
        return capture->task_event;

    // The resume hooks come first, so that no wait can end before the hook that takes its snapshot is attached.
    const struct bpf_program *scheduler_hooks[] = {
        capture->programs->progs.weft_resume,   capture->programs->progs.weft_sched_in,
        capture->programs->progs.weft_switched, capture->programs->progs.weft_switch,
        capture->programs->progs.weft_waking,   capture->programs->progs.weft_new_thread,
    };
    for (size_t i = 0; i < COUNT_OF(scheduler_hooks); i++) {
        struct bpf_link *link;
        int err = attach_hook(scheduler_hooks[i], &link, error);
        if (err)
            return err;
        array__push(&capture->sources, link);
    }
    return 0;
}

bool capture__hooks_scheduler(const struct capture *capture)
{
    return capture->hooks_scheduler;
}

int capture__start(struct capture *capture, struct error *error)
{
    for (size_t i = 0; i < capture->sampling.event_count; i++) {
        const struct named_event *event = &capture->events[i];
        if (event->source != SOURCE_TRACEPOINT && event->source != SOURCE_KPROBE)
            continue;
        struct bpf_link *link = (event->source == SOURCE_KPROBE ? attach_kprobe : attach_tracepoint)(
            capture, event, RECORD_EVENT + i, error);
        if (!link)
            return -EINVAL;
        array__push(&capture->sources, link);
    }

    bool times_every_wait = capture->sampling.off_cpu || capture->sampling.wall_ns;
    int err = times_every_wait ? capture__hook_scheduler(capture, error) : 0;
    return err ? err : cpus__start(capture->cpus, capture->programs->progs.weft_tick, error);
}

int capture__watch_host(struct capture *capture, bool every_process, struct error *error)
{
    capture->programs->bss->every_process = every_process;
    return add_hook(capture, capture->programs->progs.weft_cgroup, error);
}

bool capture__set_target(struct capture *capture, pid_t pid, const struct target_entry *entry)
{
    return bpf_map_update_elem(bpf_map__fd(capture->programs->maps.targets), &pid, entry, BPF_ANY) == 0;
}

bool capture__reads_spans(const struct capture *capture)
{
    return capture->programs->rodata->spans_enabled;
}

bool capture__set_spans(struct capture *capture, pid_t pid, const struct span_layout *layout)
{
    int map = bpf_map__fd(capture->programs->maps.span_layouts);
    if (!layout) {
        bpf_map_delete_elem(map, &pid);
        return true;
    }
    capture->programs->bss->has_spans = true;
    return bpf_map_update_elem(map, &pid, layout, BPF_ANY) == 0;
}

bool capture__may_have_resumed(const struct capture *capture, const struct record *record)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE); // what the caller has read of the thread comes first
    const __u64 *end_ns = &capture->programs->bss->reported_ends_ns[record->tid % REPORTED_END_SLOTS];
    return __atomic_load_n(end_ns, __ATOMIC_RELAXED) >= record->time_ns;
}

bool capture__open_hold(const struct capture *capture, pid_t pid, uint64_t address, struct open_hold *hold)
{
    const struct lock_key key = { address, pid };
    return bpf_map_lookup_elem(bpf_map__fd(capture->programs->maps.open_holds), &key, hold) == 0;
}

void capture__begin_hold(struct capture *capture, pid_t pid, uint64_t address, const struct open_hold *hold)
{
    const struct lock_key key = { address, pid };
    bpf_map_update_elem(bpf_map__fd(capture->programs->maps.open_holds), &key, hold, BPF_NOEXIST);
}

void capture__remove_target(struct capture *capture, pid_t pid)
{
    bpf_map_delete_elem(bpf_map__fd(capture->programs->maps.targets), &pid);
    if (capture->programs->bss->has_spans)
        capture__set_spans(capture, pid, NULL);
    if (capture->uprobes)
        uprobes__remove(capture->uprobes, pid);
    if (capture->tlab_probes)
        uprobes__remove(capture->tlab_probes, pid);
}

bool capture__watch_safepoints(struct capture *capture, pid_t pid, const struct safepoint_watch *watch)
{
    if (bpf_map_update_elem(bpf_map__fd(capture->programs->maps.safepoint_watches), &pid, watch, BPF_ANY) != 0)
        return false;
    capture->programs->bss->vm_thread_filter[watch->offsets.vm_thread % VM_THREAD_FILTER_SIZE]++;
    return true;
}

void capture__unwatch_safepoints(struct capture *capture, pid_t pid, uint32_t vm_thread)
{
    capture->programs->bss->vm_thread_filter[vm_thread % VM_THREAD_FILTER_SIZE]--;
    int watches = bpf_map__fd(capture->programs->maps.safepoint_watches);
    struct safepoint_watch watch;
    // The pid may be another JVM's by now.
    if (bpf_map_lookup_elem(watches, &pid, &watch) == 0 && watch.offsets.vm_thread == vm_thread)
        bpf_map_delete_elem(watches, &pid);
}

void capture__place_probes(struct capture *capture, const struct target_view *target)
{
    // If weft is in a PID namespace, a probe for every process would also hit processes outside that namespace.
    bool everywhere = capture->programs->bss->every_process && capture->programs->bss->namespace_level == 0;
    if (capture->uprobes)
        uprobes__place(capture->uprobes, target, everywhere);
}

int capture__wait_for_probes(struct capture *capture, struct error *error)
{
    return capture->uprobes ? uprobes__wait(capture->uprobes, error) : 0;
}

void capture__poll_probes(struct capture *capture, struct probe_listener listener, bool last)
{
    if (capture->uprobes)
        uprobes__poll(capture->uprobes, listener, last);
    if (capture->tlab_probes)
        uprobes__advance(capture->tlab_probes);
}

void capture__probe_tlabs(struct capture *capture, const struct target_view *target, bool is_on)
{
    static const struct named_event functions[TLAB_PROBE_COUNT] = {
        [PROBE_NEW_TLAB] = { .place = "libjvm.so", .symbol = "AllocTracer::send_allocation_in_new_tlab_event" },
        [PROBE_OUTSIDE_TLAB] = { .place = "libjvm.so", .symbol = "AllocTracer::send_allocation_outside_tlab_event" },
        [PROBE_THREAD_EXIT] = { .place = "libjvm.so", .symbol = "JavaThread::exit" },
    };
    if (is_on && !capture->tlab_probes) {
        capture->tlab_probes = uprobes__new(capture->programs->progs.weft_tlab);
        for (enum tlab_probe probe = 0; probe < TLAB_PROBE_COUNT; probe++)
            uprobes__add(capture->tlab_probes, &functions[probe], probe);
    }
    if (is_on)
        uprobes__place(capture->tlab_probes, target, false);
    else if (capture->tlab_probes)
        uprobes__remove(capture->tlab_probes, target->pid);
}

int capture__tlab_probes_status(struct capture *capture, pid_t pid, struct error *error)
{
    return capture->tlab_probes ? uprobes__status(capture->tlab_probes, pid, error) : 0;
}

const char *capture__name_kernel_address(struct capture *capture, uint64_t address)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));
    int err = bpf_prog_test_run_opts(bpf_program__fd(capture->programs->progs.weft_name), &run);
    return err || run.retval ? NULL : capture->programs->bss->kernel_name;
}

int capture__uprobe_program(const struct capture *capture)
{
    return bpf_program__fd(capture->programs->progs.weft_uprobe);
}

// Overload control: halves the sampling rate while weft is falling behind, and doubles it again after each second in
// which no ring was more than 3/8 full.
static void adapt_sample_shift(struct capture *capture, size_t fullest)
{
    uint64_t now = clock_now_ns();
    uint32_t size = capture->programs->rodata->ring_size, *sample_shift = &capture->programs->bss->sample_shift;
    if (fullest > size / 8 * 5 && *sample_shift < MAX_SAMPLE_SHIFT && now - capture->shifted_ns > 50 * MILLISECOND) {
        ++*sample_shift;
        capture->shifted_ns = now;
    }
    if (fullest > size / 8 * 3) {
        capture->busy_ns = now;
    } else if (*sample_shift > 0 && now - capture->busy_ns > SECOND) {
        --*sample_shift;
        capture->busy_ns = now;
    }
}

static int by_time(const void *left, const void *right)
{
    const struct timed_record *a = left, *b = right;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

// An event that a record depends on, such as the mmap of the code that it sampled, is written before the record gets
// its timestamp. So as long as `until_ns` is in the past, no record is returned before the events that it depends on.
const timed_record_array *capture__gather(struct capture *capture, uint64_t until_ns)
{
    capture->records.count = 0;
    cpus__gather(capture->cpus, until_ns, &capture->records);
    adapt_sample_shift(capture, rings__gather(capture->rings, until_ns, &capture->records));
    if (capture->records.count > 1)
        qsort(capture->records.items, capture->records.count, sizeof(struct timed_record), by_time);
    return &capture->records;
}

void capture__release(struct capture *capture)
{
    rings__release(capture->rings);
}

const struct named_event *capture__event(const struct capture *capture, uint32_t record_type)
{
    return &capture->events[record_type - RECORD_EVENT];
}

bool capture__begin_task_scan(struct capture *capture, pid_t pid, bool again)
{
    union bpf_iter_link_info scope = { .task.pid = pid };
    LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &scope, .link_info_len = sizeof(scope));
    const struct bpf_program *iterator = capture->programs->rodata->defers_reads
                                             ? capture->programs->progs.weft_task_iter_atomic
                                             : capture->programs->progs.weft_task_iter;
    // Before Linux 6.1, an iterator cannot be limited to one process.
    struct bpf_link *link = pid && !capture->scans_all ? bpf_program__attach_iter(iterator, &options) : NULL;
    if (!link) {
        capture->scans_all |= pid && errno == E2BIG;
        link = bpf_program__attach_iter(iterator, NULL);
    }
    file_close(&capture->task_iter);
    capture->task_iter = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
    capture->scan_pid = pid;
    capture->programs->bss->report_again = again;
    bpf_link__destroy(link);
    return capture->task_iter >= 0;
}

struct iterator_read {
    int fd;
    bool has_more;
};

static void read_iterator(void *argument)
{
    struct iterator_read *call = argument;
    char nothing;
    call->has_more = read(call->fd, &nothing, sizeof(nothing)) < 0 && errno == EAGAIN;
}

bool capture__continue_task_scan(struct capture *capture)
{
    if (capture->task_iter < 0)
        return false;
    struct iterator_read *call = mem_copy(&(struct iterator_read){ .fd = capture->task_iter }, sizeof(*call));
    if (!watchdog_call(NULL, read_iterator, free, call))
        return capture__begin_task_scan(capture, capture->scan_pid, capture->programs->bss->report_again);
    if (!call->has_more)
        file_close(&capture->task_iter);
    free(call);
    return capture->task_iter >= 0;
}

struct capture_health capture__tick(struct capture *capture)
{
    struct capture_health health = {
        .probe_interruptions = capture->uprobes ? uprobes__take_interruptions(capture->uprobes) : 0,
        .sample_shift = capture->programs->bss->sample_shift,
        .throttled_ns = cpus__take_throttled_ns(capture->cpus),
        .missed_changes = cpus__tick(capture->cpus),
    };
    for (int reason = 0; reason < DROP_COUNT; reason++) {
        uint64_t total = __atomic_load_n(&capture->programs->bss->losses[reason], __ATOMIC_RELAXED);
        health.losses[reason] = total - capture->losses_reported[reason];
        capture->losses_reported[reason] = total;
    }
    return health;
}

uint64_t capture__run_time_ns(const struct capture *capture)
{
    uint64_t total = 0;
    struct bpf_program *program;
    bpf_object__for_each_program (program, capture->programs->obj) {
        struct bpf_prog_info info = { 0 };
        uint32_t size = sizeof(info);
        if (bpf_program__autoload(program) && bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
            total += info.run_time_ns;
    }
    return total;
}
