// The search for a JVM's VM thread and event log in damaged memory, and the records of safepoints, which hold bytes
// that BPF copied from the JVM, from the tracker to a report's two parts.
#include <stdlib.h>

#include "base/clock.h"
#include "base/units.h"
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

// As much of a JVM as the search looks at. What precedes `variables` counts as libjvm's constants.
static struct image {
    char log_name[16], thread_name[16];
    uint64_t variables[3];
    struct {
        int32_t first, count;
    } counters;
    struct counter {
        int32_t bytes, name_at, value_at;
        char name[28];
        uint64_t value;
    } counter[SAFEPOINT_COUNTERS];
    struct {
        uint64_t vtable, name, os_thread, tid;
    } thread;
    struct {
        uint64_t vtable, name;
        int32_t length, index, count;
        uint64_t entries;
    } log;
    struct {
        uint64_t time, text_at;
        char text[LOG_ENTRY_BYTES];
    } entries[LOG_ENTRIES];
} image;

#define IMAGE_ADDRESS (16 * MIB)
#define AT(member) (IMAGE_ADDRESS + (uint64_t)((char *)&image.member - (char *)&image))

static void read_image(__attribute__((unused)) void *context, struct memory_range *ranges, size_t count)
{
    static char page[4096];
    _Static_assert(sizeof(image) <= sizeof(page), "the image is one page");
    memcpy(page, &image, sizeof(image));
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        uint64_t offset = range->address - IMAGE_ADDRESS;
        if ((range->ok = offset < sizeof(page) && range->size <= sizeof(page) - offset))
            memcpy(range->into, page + offset, range->size);
    }
}

static void build_image(void)
{
    static const char *const names[] = { "sun.rt.safepoints", "sun.rt.safepointSyncTime", "sun.rt.safepointTime",
                                         "sun.rt.applicationTime" };
    image = (struct image){ "VM Operations",
                            "VM Thread",
                            { AT(counters), AT(thread), AT(log) },
                            { sizeof(image.counters), SAFEPOINT_COUNTERS },
                            .thread = { AT(log_name), AT(thread_name), AT(thread.tid), 7 },
                            .log = { AT(log_name), AT(log_name), LOG_ENTRIES, .entries = AT(entries) } };
    for (int i = 0; i < SAFEPOINT_COUNTERS; i++) {
        image.counter[i] = (struct counter){ sizeof(struct counter), offsetof(struct counter, name),
                                             offsetof(struct counter, value), "", 0 };
        stpcpy(image.counter[i].name, names[i]);
    }
    for (int i = 0; i < LOG_ENTRIES; i++)
        image.entries[i].text_at = AT(entries[i].text);
}

static struct safepoint_layout search(struct fuzz_input *input)
{
    build_image();
    uint64_t changes = take(input, 1) % 8;
    for (uint64_t i = 0; i < changes; i++)
        ((uint8_t *)&image)[take(input, 2) % sizeof(image)] = take(input, 1);
    const struct vm_offsets offsets = { .release = 21,
                                        .last_static = AT(variables[2]),
                                        .static_counters = AT(variables),
                                        .counters_count = 4,
                                        .counter_name = 4,
                                        .counter_value = 8,
                                        .named_thread_name = 8,
                                        .thread_os = 16 };
    const struct memory memory = { read_image, NULL };
    struct remote_mem *remote = remote_mem__new();
    remote_mem__begin(remote, &memory);
    struct safepoint_layout layout;
    safepoint_layout__find(&layout, &offsets, &memory, IMAGE_ADDRESS, remote);
    safepoint_layout__read_state(&layout, remote, &(struct safepoint_watch){ 0 });
    remote_mem__free(remote);
    if (!changes && (layout.offsets.vm_thread != 7 || !layout.log_text))
        abort(); // weft no longer accepts the image, so the fuzzer would cover nothing
    return layout;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_input input = { data, size };
    dict = dictionary__new(0);
    struct process_info info = { .pid = 1, .name = dictionary__text(dict, "Main") };
    struct process_sink *sink = process_sink__new(dict, &info, take(&input, 1) % 2, (struct event_sink){ check, NULL });
    struct safepoint_layout layout = search(&input);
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
