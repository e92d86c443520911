#include "hotspot/history.h"

#include <string.h>

#include "base/clock.h"

#define MOST_COUNTERS 4096
#define FIRST_EPOCH 1
#define CLASS_CHURN_LASTS (2 * SECOND)

void history__init(struct history *history, const struct memory *memory)
{
    *history = (struct history){ .memory = memory, .latest = { 0, FIRST_EPOCH, FIRST_EPOCH, 0 } };
}

static uint64_t find_counter(const struct layout *layout, struct pages *pages, uint64_t prologue, const char *wanted)
{
    uint64_t entry = prologue + pages__int(pages, prologue + layout->counters_first);
    int32_t count = prologue ? pages__int(pages, prologue + layout->counters_count) : 0;
    for (int32_t i = 0; i < count && i < MOST_COUNTERS; i++) {
        char name[64];
        pages__string(pages, entry + pages__int(pages, entry + layout->counter_name), name, sizeof(name));
        if (strcmp(name, wanted) == 0)
            return entry + pages__int(pages, entry + layout->counter_value);
        entry += pages__int(pages, entry + layout->counter_bytes);
    }
    return 0;
}

bool history__start(struct history *history, const struct layout *layout, const struct vmstructs *structs,
                    struct pages *pages)
{
    uint64_t prologue = layout__has(layout, FEATURE_PERF_DATA) ? pages__word(pages, layout->static_counters) : 0;
    if (prologue && !pages__number(pages, prologue + layout->counters_ready, 1))
        return false;

    uint64_t *addresses = history->addresses;
    // The first address must be a readable one even if it counts nothing: it shows whether the JVM is still there.
    bool has_count = layout__has(layout, FEATURE_COLLECTIONS);
    addresses[COUNTER_COLLECTIONS] = has_count
                                         ? pages__word(pages, layout->static_java_heap) + layout->java_heap_collections
                                         : (uint64_t)layout->static_code_heaps;
    addresses[COUNTER_UNLOADED] = find_counter(layout, pages, prologue, "java.cls.unloadedClasses");
    if (addresses[COUNTER_UNLOADED])
        addresses[COUNTER_COMPILED] = find_counter(layout, pages, prologue, "sun.ci.totalCompiles");
    history->has_sweeper = layout->has_sweeper;
    // These two run concurrent cycles without counting them.
    history->counts_collections = has_count && !vmstructs__flag_is_on(structs, pages, "UseShenandoahGC") &&
                                  !vmstructs__flag_is_on(structs, pages, "UseConcMarkSweepGC");
    history->frees_in_full_collections =
        history->counts_collections && (vmstructs__flag_is_on(structs, pages, "UseSerialGC") ||
                                        vmstructs__flag_is_on(structs, pages, "UseParallelGC"));
    history->started = true;
    history__now(history);
    // A JVM that has unloaded classes before may be doing so now.
    if (history->latest.class_epoch == FIRST_EPOCH)
        history->churn_ns = 0;
    return true;
}

static struct moment moment_of(const struct history *history, uint64_t time_ns, const uint64_t *values)
{
    // The count of full collections is the field after the count of all, and so the upper half of its word.
    uint32_t count = values[COUNTER_COLLECTIONS] >> (history->frees_in_full_collections ? 32 : 0);
    uint64_t collections = history->counts_collections ? (uint64_t)FIRST_EPOCH + count : 0;
    // What matters about freed code is that other code takes its place, which takes a compilation.
    uint64_t compiled = history->addresses[COUNTER_COMPILED] ? FIRST_EPOCH + values[COUNTER_COMPILED] : 0;
    return (struct moment){
        .time_ns = time_ns,
        .class_epoch = history->addresses[COUNTER_UNLOADED] ? FIRST_EPOCH + values[COUNTER_UNLOADED] : collections,
        .code_epoch = history->has_sweeper ? compiled : collections,
        .compilations = history->addresses[COUNTER_COMPILED] ? values[COUNTER_COMPILED] : 0,
    };
}

struct moment history__of_sample(const struct history *history, const struct snapshot *snapshot)
{
    uint64_t time_ns = snapshot->record.time_ns;
    bool class_epoch_seen = time_ns >= history->class_epoch_since_ns;
    if (!(snapshot->flags & SNAPSHOT_JVM_WORDS)) {
        return (struct moment){ time_ns, class_epoch_seen ? history->latest.class_epoch : 0,
                                time_ns >= history->code_epoch_since_ns ? history->latest.code_epoch : 0, 0 };
    }
    struct moment moment = moment_of(history, time_ns, (const uint64_t *)snapshot->jvm.globals);
    // Counters never run backwards: BPF could not read this one.
    if (class_epoch_seen && moment.class_epoch < history->latest.class_epoch)
        moment.class_epoch = moment.code_epoch = 0;
    return moment;
}

size_t history__plan_read(const struct history *history, uint64_t values[COUNTER_COUNT], struct memory_range *ranges)
{
    size_t count = 0;
    memset(values, 0, COUNTER_COUNT * sizeof(*values));
    for (; count < COUNTER_COUNT && history->addresses[count]; count++)
        ranges[count] = (struct memory_range){ history->addresses[count], &values[count], sizeof(*values), false };
    return count;
}

struct moment history__take_read(struct history *history, const struct memory_range *ranges)
{
    struct moment now = { .time_ns = clock_now_ns() };
    if (!history->started)
        return (struct moment){ now.time_ns, FIRST_EPOCH, FIRST_EPOCH, 0 };
    history->gone = !ranges[0].ok;
    if (history->gone)
        return now;

    now = moment_of(history, now.time_ns, ranges[0].into);
    if (now.class_epoch != history->latest.class_epoch) {
        history->class_epoch_since_ns = now.time_ns;
        if (history->addresses[COUNTER_UNLOADED])
            history->churn_ns = now.time_ns;
    }
    if (now.code_epoch != history->latest.code_epoch)
        history->code_epoch_since_ns = now.time_ns;
    return history->latest = now;
}

bool history__churning(const struct history *history)
{
    return history->churn_ns && clock_now_ns() - history->churn_ns < CLASS_CHURN_LASTS;
}

struct moment history__now(struct history *history)
{
    uint64_t values[COUNTER_COUNT];
    struct memory_range ranges[COUNTER_COUNT] = { 0 };
    history->memory->read(history->memory->context, ranges, history__plan_read(history, values, ranges));
    return history__take_read(history, ranges);
}
