// The records of safepoints, which hold bytes that BPF copied from a JVM, from the tracker to a report's two parts.
#include <stdlib.h>

#include "base/clock.h"
#include "input.h"
#include "model/frames.h"
#include "recorder/safepoint_tracker.h"
#include "report/safepoints.h"

static struct dictionary *dict;

static void add_up(void *total_ns, const struct event *part)
{
    *(uint64_t *)total_ns += part->duration_ns;
}

static void check(__attribute__((unused)) void *context, const struct event *event)
{
    uint64_t total_ns = 0;
    if (event->kind != EVENT_SAFEPOINT)
        return;
    safepoint_divide(dict, event, (struct event_sink){ add_up, &total_ns });
    if (total_ns != event->duration_ns || event->safepoint.reach_ns > event->duration_ns)
        abort();
}

static void take_record(struct safepoint_tracker *tracker, struct fuzz_input *input, uint32_t text, uint64_t now_ns)
{
    static const char *const starts[] = { "", "Executing VM operation: ", "Executing safepoint VM operation: G1" };
    struct safepoint_record record = { .record.time_ns = now_ns, .seen_ns = now_ns - take(input, 1) };
    record.phase = take(input, 1) % (PHASE_SYNCHRONIZED + 1);
    record.number = take(input, 1);
    record.collections = take(input, 1);
    for (int i = 0; i < SAFEPOINT_COUNTERS; i++)
        record.growth[i] = take(input, take(input, 1) % 9);
    take_bytes(input, record.gc_cause, take(input, 1) % (GC_CAUSE_BYTES + 1));
    take_bytes(input, record.last_gc_cause, take(input, 1) % (GC_CAUSE_BYTES + 1));
    for (int i = 0; i < LOG_ENTRIES; i++) {
        take_bytes(input, record.log[i], sizeof(double));
        char *rest = stpcpy(record.log[i] + text, starts[take(input, 1) % COUNT_OF(starts)]);
        take_bytes(input, rest, take(input, 1) % (record.log[i] + LOG_ENTRY_BYTES - rest + 1));
    }
    safepoint_tracker__note_time(tracker, &record);
    safepoint_tracker__take(tracker, &record, true);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_input input = { data, size };
    dict = dictionary__new(0);
    struct process_info info = { .pid = 1, .name = dictionary__text(dict, "Main") };
    struct process_sink *sink = process_sink__new(dict, &info, take(&input, 1) % 2, (struct event_sink){ check, NULL });
    struct safepoint_layout layout = { .log_text = take(&input, 1) % (LOG_ENTRY_BYTES / 2 + 1) };
    layout.is_old = take(&input, 1) % 2;
    struct stop_times times = { 0 };
    struct safepoint_tracker *tracker = safepoint_tracker__new(sink, &times, &layout);
    const struct stack *stack = dictionary__stack(dict, (const struct frame *[]){ dictionary__marker(dict, "[a]") }, 1);

    for (uint64_t now_ns = SECOND; input.left; now_ns += take(&input, 1) * MILLISECOND) {
        uint64_t step = take(&input, 1);
        struct snapshot sample = { .record = { now_ns, .tid = step / 8, .type = RECORD_LATE_THREAD + step / 4 % 2 } };
        if (step % 4 == 0) {
            safepoint_tracker__flush(tracker, now_ns, MILLISECOND);
        } else if (step % 4 == 1) {
            sample.weight = take(&input, 1);
            safepoint_tracker__take_sample(tracker, &sample, NULL, stack);
        } else {
            take_record(tracker, &input, layout.log_text, now_ns);
        }
    }
    safepoint_tracker__free(tracker);
    stop_times__free(&times);
    process_sink__free(sink);
    dictionary__free(dict);
    return 0;
}
