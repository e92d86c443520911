#include "recorder/kernel_fit.h"

#include "base/log.h"
#include "capture/bpf_support.h"
#include "capture/capture.h"
#include "capture/features.h"

static void leave_out_implied(struct recorder_options *options)
{
    struct sampling *sampling = &options->sampling;
    struct implied_events *implied = &options->implied, *left_out = &options->left_out;
    // Without BPF, the recording fails with a message of its own.
    struct error *why = &options->why_left_out;
    if (!(implied->wall || implied->off_cpu || implied->safepoints) || capture_check_host(sampling, why) < 0)
        return;
    if (feature__check(FEATURE_OTHER_EVENTS, why) < 0)
        *left_out = *implied;
    else if ((implied->wall || implied->off_cpu) && feature__check(FEATURE_WAITS, why) < 0)
        *left_out = (struct implied_events){ .wall = implied->wall, .off_cpu = implied->off_cpu };
    sampling->wall_ns = left_out->wall ? 0 : sampling->wall_ns;
    sampling->off_cpu &= !left_out->off_cpu;
    sampling->safepoints &= !left_out->safepoints;
}

static void choose_lock_source(struct recorder_options *options, bool by_annotation)
{
    // Where Java stacks must come from the agent, weft cannot read the JVM's locks either.
    if (!(options->agent.locks || by_annotation) || options->agent.java_stacks)
        return;
    // A recording that needs the scheduler's hooks anyway fails without them, with a message of its own.
    struct error why_not;
    if (!sampling__waits(&options->sampling) &&
        (capture_check_host(&options->sampling, &why_not) < 0 || feature__check(FEATURE_PERF, &why_not) < 0 ||
         feature__check(FEATURE_WAITS, &why_not) < 0)) {
        log_debug("locks come from the agent, because BPF is not available: %s", why_not.text);
        return;
    }
    options->sampling.locks = options->agent.leaves_locks = true;
}

void fit_to_kernel(struct recorder_options *options, bool by_annotation)
{
    leave_out_implied(options);
    choose_lock_source(options, by_annotation);
    options->sampling.tlabs = (options->agent.allocations || by_annotation) && !options->agent.java_stacks &&
                              sampling__any(&options->sampling) && kernel_has_task_helpers();
}

void report_left_out(struct output_writer *output, const struct recorder_options *options)
{
    const struct {
        bool is_left_out;
        enum event_kind kind;
    } events[] = { { options->left_out.wall, EVENT_WALL },
                   { options->left_out.off_cpu, EVENT_OFF_CPU },
                   { options->left_out.safepoints, EVENT_SAFEPOINT } };
    struct buffer kinds = { 0 };
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        if (events[i].is_left_out)
            buffer__printf(&kinds, "%s%s", kinds.size ? ", " : "", event_kind_name(events[i].kind));
    }
    // The recording does not list these kinds as asked for, so reports would hide a gap that affected only them.
    if (kinds.size)
        output_writer__open_gap(output, "kernel", "", "%s events are left out: %s", buffer__text(&kinds),
                                options->why_left_out.text);
    buffer__free(&kinds);
}
