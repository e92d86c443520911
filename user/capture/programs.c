#include "capture/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/bpf_support.h"
#include "capture/core_types.h"
#include "capture/features.h"

#define CPUS_PER_RING 32
#define MAX_TARGETS 16384
#define PREALLOCATED_SPAN_LAYOUTS 1024

static size_t round_up_pow2(size_t min)
{
    size_t power = 1;
    while (power < min)
        power *= 2;
    return power;
}

// Returns a size with room for a quarter of a second of ordinary stacks, and for a few of the largest.
static size_t ring_bytes(const struct sampling *sampling, size_t cpus)
{
    enum { USUAL_STACK = 16 << 10, WAITS_PER_SECOND = 1000, LOCKS_PER_SECOND = 100, EVENTS_PER_SECOND = 1000 };
    size_t min = 2 * (size_t)sampling->stack_bytes;
    if (sampling->ring_bytes)
        return round_up_pow2(sampling->ring_bytes > min ? sampling->ring_bytes : min);

    size_t rate = sampling->cpu_hz + sampling->event_count * EVENTS_PER_SECOND;
    if (sampling->malloc_interval)
        rate += 2 * (size_t)EVENTS_PER_SECOND;
    if (sampling->off_cpu || sampling->wall_ns)
        rate += WAITS_PER_SECOND;
    else if (sampling->locks)
        rate += LOCKS_PER_SECOND;
    size_t bytes = cpus * rate * USUAL_STACK / 4;
    if (bytes > 32 * MIB)
        bytes = 32 * MIB;
    min = sampling->stack_bytes > 512 * KIB ? 8 * (size_t)sampling->stack_bytes : 4 * MIB;
    return round_up_pow2(bytes > min ? bytes : min);
}

static bool has_kernel_probes(const struct sampling *sampling)
{
    for (size_t i = 0; i < sampling->event_count; i++) {
        struct named_event event;
        if (named_event__parse(sampling->events[i], &event, &(struct error){ "" }) == 0 &&
            (event.source == SOURCE_KPROBE || event.source == SOURCE_TRACEPOINT))
            return true;
    }
    return false;
}

struct ring_layout programs_ring_layout(const struct sampling *sampling)
{
    int possible = libbpf_num_possible_cpus();
    size_t cpus = possible > 0 ? possible : 1, groups = (cpus + CPUS_PER_RING - 1) / CPUS_PER_RING;
    size_t cpus_each = (cpus + groups - 1) / groups, for_probes = has_kernel_probes(sampling) ? groups : 0;
    return (struct ring_layout){ groups + for_probes, for_probes, cpus_each, ring_bytes(sampling, cpus_each) };
}

static void choose_programs(struct programs *programs, const struct sampling *sampling,
                            const struct named_event *events)
{
    bool sources[SOURCE_UPROBE + 1] = { [SOURCE_COUNTER] = sampling->cpu_hz || sampling->wall_ns };
    for (size_t i = 0; i < sampling->event_count; i++) {
        sources[events[i].source] = true;
        programs->rodata->event_periods[i] = events[i].source == SOURCE_COUNTER ? 1 : events[i].period;
    }
    bpf_program__set_autoload(programs->progs.weft_tick, sources[SOURCE_COUNTER]);
    bpf_program__set_autoload(programs->progs.weft_tracepoint, sources[SOURCE_TRACEPOINT]);
    bpf_program__set_autoload(programs->progs.weft_kprobe, sources[SOURCE_KPROBE]);
    bpf_program__set_autoload(programs->progs.weft_uprobe, sources[SOURCE_UPROBE] || sampling->malloc_interval);

    bool waits = sampling__waits(sampling);
    enum resume_hook hook = waits ? kernel_resume_hook() : RESUME_BY_TRACEPOINT;
    bpf_map__set_autocreate(programs->maps.task_states, waits);
    bpf_map__set_autocreate(programs->maps.being_read, waits);
    // Linux 6.1 verifies global functions even if nothing can reach them, so their map must exist.
    if (!sampling->locks)
        bpf_map__set_max_entries(programs->maps.open_holds, 1);
    bpf_program__set_autoload(programs->progs.weft_switch, waits);
    bpf_program__set_autoload(programs->progs.weft_waking,
                              waits && (sampling->off_cpu || sampling->locks || sampling->safepoints));
    bpf_program__set_autoload(programs->progs.weft_new_thread, waits);
    programs->rodata->defers_reads = waits && !kernel_has_sleepable_iterators();
    bpf_program__set_autoload(programs->progs.weft_task_iter, waits && !programs->rodata->defers_reads);
    bpf_program__set_autoload(programs->progs.weft_task_iter_atomic, programs->rodata->defers_reads);
    bpf_program__set_autoload(programs->progs.weft_resume, waits && hook == RESUME_BY_TRACEPOINT);
    bpf_program__set_autoload(programs->progs.weft_switched, hook == RESUME_BY_KPROBE);
    bpf_program__set_autoload(programs->progs.weft_sched_in, hook == RESUME_BY_FENTRY);

    bpf_map__set_autocreate(programs->maps.safepoint_watches, sampling->safepoints);
    bpf_program__set_autoload(programs->progs.weft_safepoint_switch, sampling->safepoints);
    bpf_program__set_autoload(programs->progs.weft_safepoint_timer, sampling->safepoints);

    bpf_map__set_autocreate(programs->maps.tlab_states, sampling->tlabs);
    bpf_program__set_autoload(programs->progs.weft_tlab, sampling->tlabs);
    bpf_program__set_autoload(programs->progs.weft_name, kernel_has_task_helpers());
    bpf_program__set_autoload(programs->progs.weft_exit, sampling->exits);

    programs->rodata->max_stack = sampling->stack_bytes;
    programs->rodata->off_cpu_enabled = sampling->off_cpu;
    programs->rodata->locks_enabled = sampling->locks;
    // A preallocated map takes megabytes, and milliseconds to fill.
    if (kernel_allocates_in_perf_events()) {
        bpf_map__set_map_flags(programs->maps.targets, BPF_F_NO_PREALLOC);
    } else {
        bpf_map__set_map_flags(programs->maps.span_layouts, 0);
        bpf_map__set_max_entries(programs->maps.span_layouts, PREALLOCATED_SPAN_LAYOUTS);
    }
    programs->rodata->spans_enabled = !sampling->no_spans && kernel_has_task_helpers();
    programs->rodata->off_cpu_ns = sampling->off_cpu_ns;
    programs->rodata->wall_ns = sampling->wall_ns;
    // A wait that the task scan reports is recorded in full, so it must be long enough to have been kept anyway.
    uint64_t min = sampling->off_cpu ? sampling->off_cpu_ns : 0;
    programs->rodata->report_after_ns = min > 10 * MILLISECOND ? min : 10 * MILLISECOND;
}

// Before Linux 5.12 a global function cannot take a pointer to memory. If BTF calls the function static, the verifier
// checks it at each call instead.
static void make_functions_static(struct bpf_object *object)
{
    struct btf *types = bpf_object__btf(object);
    for (uint32_t id = 1; id < btf__type_cnt(types); id++) {
        struct btf_type *type = (struct btf_type *)btf__type_by_id(types, id);
        if (btf_is_func(type) && !bpf_object__find_program_by_name(object, btf__name_by_offset(types, type->name_off)))
            type->info = BTF_KIND_FUNC << 24 | BTF_FUNC_STATIC;
    }
}

static int lacks_btf(struct error *error)
{
    return error__set(error, ENOMEM, "cannot load the kernel's BTF, most likely for lack of memory; see ulimit -v");
}

static int write_core_types(const struct bpf_object *object, int fd, struct error *error)
{
    if (!kernel_btf())
        return lacks_btf(error);
    int err = core_types_write(kernel_btf(), bpf_object__btf(object), fd);
    kernel_btf_release();
    // The copy only saves time, so a low `ulimit -f` need not keep weft from starting.
    SCOPED_FD whole = err ? open(KERNEL_BTF_PATH, O_RDONLY | O_CLOEXEC) : -1;
    return err && dup3(whole, fd, O_CLOEXEC) < 0 ? lacks_btf(error) : 0;
}

// Replaces a load error with a more specific one. The feature checks are slow, so they run only after a failure.
static int explain_load_error(const struct sampling *sampling, int err, struct error *error)
{
    // When memory is short, the checks would wrongly find every feature missing.
    if (err == -ENOMEM)
        return err;
    if (!kernel_btf())
        return lacks_btf(error);

    struct error better;
    int cause = feature__check(FEATURE_BPF, &better);
    if (!cause && sampling__waits(sampling))
        cause = feature__check(FEATURE_WAITS, &better);
    if (cause)
        *error = better;
    return cause ? cause : err;
}

static int load(struct programs *programs, const struct rings *rings, uint32_t ring_count, struct error *error)
{
    bpf_map__set_max_entries(programs->maps.targets, MAX_TARGETS);
    bpf_map__set_max_entries(programs->maps.rings, ring_count);
    int err = bpf_map__set_inner_map_fd(programs->maps.rings, rings__fd(rings, 0));
    if (!err)
        err = programs__load(programs);
    for (uint32_t i = 0; i < ring_count && !err; i++)
        err = bpf_map_update_elem(bpf_map__fd(programs->maps.rings), &i, &(int){ rings__fd(rings, i) }, BPF_ANY);

    LIBBPF_OPTS(bpf_test_run_opts, run);
    if (!err)
        err = bpf_prog_test_run_opts(bpf_program__fd(programs->progs.weft_locate), &run);
    if (err)
        return error__set(error, -err, "the kernel refuses weft's BPF programs: %m; -v shows its reasons");
    if (!programs->rodata->has_task_helpers && !programs->bss->registers_offset)
        return error__set(error, ENOTSUP,
                          "cannot find where this kernel saves a task's registers; use Linux 5.15 or later");
    return 0;
}

int programs_load(const struct sampling *sampling, const struct named_event *events, int poller,
                  struct programs **programs, struct rings **rings, struct error *error)
{
    int cpus = libbpf_num_possible_cpus();
    SCOPED_FD core_types = memfd_create("weft-core-types", MFD_CLOEXEC);
    struct fd_path path = file_path_of(core_types);
    LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = path.text);
    *programs = cpus > 0 && core_types >= 0 ? programs__open_opts(&options) : NULL;
    if (!*programs)
        return error__set(error, errno, "cannot open weft's BPF programs: %m; is /sys mounted?");
    choose_programs(*programs, sampling, events);
    int err = write_core_types((*programs)->obj, core_types, error);
    if (err)
        return err;
    (*programs)->rodata->has_task_helpers = kernel_has_task_helpers();
    if (!kernel_has_task_helpers())
        make_functions_static((*programs)->obj);

    struct ring_layout layout = programs_ring_layout(sampling);
    (*programs)->rodata->cpus_per_ring = layout.cpus_each;
    (*programs)->rodata->has_kernel_probes = layout.for_probes > 0;
    (*programs)->rodata->first_probe_ring = layout.count - layout.for_probes;
    (*programs)->rodata->ring_size = layout.bytes;
    err = rings__new(layout.count, layout.bytes, poller, rings, error);
    if (!err)
        err = load(*programs, *rings, layout.count, error);
    return err ? explain_load_error(sampling, err, error) : 0;
}
