#include "recorder/lock_choice.h"

#include "base/log.h"
#include "capture/capture.h"
#include "capture/features.h"

void choose_lock_source(struct recorder_options *options, bool by_annotation)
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
