#include "hotspot/epochs.h"

#include <string.h>

#include "base/clock.h"
#include "hotspot/perf_data.h"

#define FIRST_EPOCH 1
#define KEPT_INTERVAL_NS (2 * SECOND)
#define CLASS_CHURN_WINDOW_NS (2 * SECOND)

void epochs__init(struct epochs *epochs, const struct memory *memory)
{
    *epochs = (struct epochs){ .memory = memory, .latest = { 0, FIRST_EPOCH, FIRST_EPOCH, 0 } };
}

bool epochs__start(struct epochs *epochs, const struct vm_offsets *offsets, const struct vmstructs *structs,
                   struct remote_mem *remote)
{
    uint64_t prologue =
        vm_offsets__has(offsets, FEATURE_PERF_DATA) ? remote_mem__word(remote, offsets->static_counters) : 0;
    if (prologue && !remote_mem__number(remote, prologue + offsets->counters_ready, 1))
        return false;

    uint64_t *addresses = epochs->addresses;
    // The first address must be readable even without a GC count, because reading it shows whether the JVM still
    // exists.
    bool has_count = vm_offsets__has(offsets, FEATURE_GC_COUNT);
    addresses[COUNTER_GCS] = has_count
                                 ? remote_mem__word(remote, offsets->static_java_heap) + offsets->java_heap_gc_count
                                 : (uint64_t)offsets->static_code_heaps;
    addresses[COUNTER_UNLOADED] = perf_data__find(offsets, remote, "java.cls.unloadedClasses");
    if (addresses[COUNTER_UNLOADED])
        addresses[COUNTER_COMPILED] = perf_data__find(offsets, remote, "sun.ci.totalCompiles");
    epochs->has_sweeper = offsets->has_sweeper;
    // Shenandoah and CMS run concurrent cycles that they do not count.
    epochs->counts_gcs = has_count && !vmstructs__flag_is_on(structs, remote, "UseShenandoahGC") &&
                         !vmstructs__flag_is_on(structs, remote, "UseConcMarkSweepGC");
    epochs->frees_only_in_full_gc = epochs->counts_gcs && (vmstructs__flag_is_on(structs, remote, "UseSerialGC") ||
                                                           vmstructs__flag_is_on(structs, remote, "UseParallelGC"));
    epochs->started = true;
    epochs__now(epochs);
    // The first read counts as recent unloading only if the JVM has unloaded classes, since it may still be doing so.
    if (epochs->latest.class_epoch == FIRST_EPOCH)
        epochs->churn_ns = 0;
    return true;
}

static struct epoch_stamp stamp_of(const struct epochs *epochs, uint64_t time_ns, const uint64_t *values)
{
    // CollectedHeap's count of full GCs follows its count of all GCs, and so is the upper half of the same word.
    uint32_t count = values[COUNTER_GCS] >> (epochs->frees_only_in_full_gc ? 32 : 0);
    uint64_t gc_epoch = epochs->counts_gcs ? (uint64_t)FIRST_EPOCH + count : 0;
    // Freed code matters only once other code takes its place, and that needs a compilation.
    uint64_t compiled = epochs->addresses[COUNTER_COMPILED] ? FIRST_EPOCH + values[COUNTER_COMPILED] : 0;
    return (struct epoch_stamp){
        .time_ns = time_ns,
        .class_epoch = epochs->addresses[COUNTER_UNLOADED] ? FIRST_EPOCH + values[COUNTER_UNLOADED] : gc_epoch,
        .code_epoch = epochs->has_sweeper ? compiled : gc_epoch,
        .compilations = epochs->addresses[COUNTER_COMPILED] ? values[COUNTER_COMPILED] : 0,
    };
}

// Returns a count of compilations that the JVM had reached by this time, or 0.
static uint64_t compilations_by(const struct epochs *epochs, uint64_t time_ns)
{
    const struct epoch_stamp *kept = &epochs->kept[time_ns < epochs->kept[0].time_ns];
    return time_ns < kept->time_ns ? 0 : kept->compilations;
}

struct epoch_stamp epochs__of_sample(const struct epochs *epochs, const struct snapshot *snapshot)
{
    uint64_t time_ns = snapshot->record.time_ns;
    bool class_epoch_seen = time_ns >= epochs->class_epoch_since_ns;
    if (!(snapshot->flags & SNAPSHOT_JVM_STATE)) {
        return (struct epoch_stamp){ time_ns, class_epoch_seen ? epochs->latest.class_epoch : 0,
                                     time_ns >= epochs->code_epoch_since_ns ? epochs->latest.code_epoch : 0,
                                     compilations_by(epochs, time_ns) };
    }
    struct epoch_stamp stamp = stamp_of(epochs, time_ns, (const uint64_t *)snapshot->jvm.globals);
    // The counters never decrease, so a lower value means that BPF could not read it.
    if (class_epoch_seen && stamp.class_epoch < epochs->latest.class_epoch)
        stamp.class_epoch = stamp.code_epoch = 0;
    return stamp;
}

size_t epochs__prepare_read(const struct epochs *epochs, uint64_t values[COUNTER_COUNT], struct memory_range *ranges)
{
    size_t count = 0;
    memset(values, 0, COUNTER_COUNT * sizeof(*values));
    for (; count < COUNTER_COUNT && epochs->addresses[count]; count++)
        ranges[count] = (struct memory_range){ epochs->addresses[count], &values[count], sizeof(*values), false };
    return count;
}

struct epoch_stamp epochs__finish_read(struct epochs *epochs, const struct memory_range *ranges)
{
    struct epoch_stamp now = { .time_ns = clock_now_ns() };
    if (!epochs->started)
        return (struct epoch_stamp){ now.time_ns, FIRST_EPOCH, FIRST_EPOCH, 0 };
    epochs->gone = !ranges[0].ok;
    if (epochs->gone)
        return now;

    now = stamp_of(epochs, now.time_ns, ranges[0].into);
    if (now.class_epoch != epochs->latest.class_epoch) {
        epochs->class_epoch_since_ns = now.time_ns;
        if (epochs->addresses[COUNTER_UNLOADED])
            epochs->churn_ns = now.time_ns;
    }
    if (now.code_epoch != epochs->latest.code_epoch)
        epochs->code_epoch_since_ns = now.time_ns;
    if (now.time_ns > epochs->kept[0].time_ns + KEPT_INTERVAL_NS) {
        epochs->kept[1] = epochs->kept[0];
        epochs->kept[0] = now;
    }
    return epochs->latest = now;
}

bool epochs__is_unloading(const struct epochs *epochs)
{
    return epochs->churn_ns && clock_now_ns() - epochs->churn_ns < CLASS_CHURN_WINDOW_NS;
}

struct epoch_stamp epochs__now(struct epochs *epochs)
{
    uint64_t values[COUNTER_COUNT];
    struct memory_range ranges[COUNTER_COUNT] = { 0 };
    epochs->memory->read(epochs->memory->context, ranges, epochs__prepare_read(epochs, values, ranges));
    return epochs__finish_read(epochs, ranges);
}
