#include "recorder/safepoint_tracker.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "hotspot/vm_operations.h"
#include "model/frames.h"

// An id is the pid and then the safepoint's number, in decimal, so that those of several JVMs differ.
#define IDS_PER_PROCESS 1000000000ULL
#define VM_THREAD_NAP_NS (1500 * MICROSECOND) // it looks at the threads about once a millisecond
#define MAX_SAMPLES 64
#define HANG_NS (5 * SECOND)

struct late_sample {
    uint32_t tid;
    uint64_t time_ns;
    uint64_t arrived_ns;                       // when it blocked as the last of the threads that BPF had listed; or 0
    const struct thread *thread;               // all three are referenced
    const struct stack *stack, *earlier_stack; // the latter is of the sample before, or NULL
};

struct safepoint_tracker {
    struct process_sink *emitter;
    struct stop_times *times;
    struct operation_log log;
    bool time_includes_sync;
    uint64_t noted_end_ns; // of the latest safepoint in `times` that has ended

    // Of the current safepoint.
    struct safepoint {
        bool is_open;
        uint64_t number, count, start_ns;
        uint64_t reach_ns;   // UINT64_MAX until the last thread has stopped
        uint64_t emitted_ns; // how much of it earlier parts have covered
        uint32_t threads;
        struct vm_operation operation;
    } current;
    ARRAY(struct late_sample) samples; // each late thread's latest
    uint64_t samples_number;           // the safepoint that they are of
    uint64_t end_ns;                   // of the previous safepoint
};

struct safepoint_tracker *safepoint_tracker__new(struct process_sink *emitter, struct stop_times *times,
                                                 const struct safepoint_layout *layout)
{
    struct safepoint_tracker *tracker = mem_new(struct safepoint_tracker);
    *tracker = (struct safepoint_tracker){ .emitter = emitter,
                                           .times = times,
                                           .log = { .text_offset = layout->log_text, .omits_cleanup = layout->is_old },
                                           .time_includes_sync = layout->is_old };
    return tracker;
}

static void release(const struct late_sample *sample)
{
    dictionary_unref(sample->thread);
    dictionary_unref(sample->stack);
    dictionary_unref(sample->earlier_stack);
}

static void forget_samples(struct safepoint_tracker *tracker)
{
    array__each (sample, &tracker->samples)
        release(sample);
    tracker->samples.count = 0;
}

void safepoint_tracker__free(struct safepoint_tracker *tracker)
{
    if (!tracker)
        return;
    forget_samples(tracker);
    array__free(&tracker->samples);
    free(tracker);
}

static uint64_t duration_of(const struct safepoint_tracker *tracker, const __u64 *growth)
{
    return growth[SAFEPOINT_TIME] + (tracker->time_includes_sync ? 0 : growth[SAFEPOINT_SYNC_TIME]);
}

// BPF sees a safepoint only at the VM thread's next context switch or timer interrupt. That comes right after its end,
// which so gives the start. Until then, the start follows from the previous end and the time between the two.
static uint64_t start_of(const struct safepoint_tracker *tracker, const struct safepoint_record *record,
                         uint64_t previous_end_ns)
{
    uint64_t now_ns = record->record.time_ns;
    if (record->phase == PHASE_RUNNING)
        return MIN(now_ns - MIN(duration_of(tracker, record->growth), now_ns), record->seen_ns);
    return previous_end_ns ? MIN(previous_end_ns + record->growth[SAFEPOINT_APP_TIME], record->seen_ns)
                           : record->seen_ns;
}

void safepoint_tracker__note_time(struct safepoint_tracker *tracker, const struct safepoint_record *record)
{
    bool has_ended = record->phase == PHASE_RUNNING;
    uint64_t start_ns = start_of(tracker, record, tracker->noted_end_ns);
    bool was_none = has_ended && !record->growth[SAFEPOINT_TIME]; // see is_in_earlier_safepoint in BPF
    stop_times__add(tracker->times, start_ns, was_none ? start_ns : has_ended ? record->record.time_ns : STOP_GOES_ON);
    if (has_ended && !was_none)
        tracker->noted_end_ns = record->record.time_ns;
}

void safepoint_tracker__take_sample(struct safepoint_tracker *tracker, const struct snapshot *snapshot,
                                    const struct thread *thread, const struct stack *stack)
{
    if (tracker->samples_number != snapshot->weight || tracker->samples.count == MAX_SAMPLES)
        forget_samples(tracker);
    tracker->samples_number = snapshot->weight;
    const struct record *record = &snapshot->record;
    struct late_sample *known = NULL;
    array__each (other, &tracker->samples)
        known = other->tid == record->tid ? other : known;
    if (!known) {
        array__push(&tracker->samples, (struct late_sample){ .tid = record->tid });
        known = &tracker->samples.items[tracker->samples.count - 1];
    }
    if (record->type == RECORD_LAST_ARRIVAL && !known->arrived_ns)
        known->arrived_ns = record->time_ns;
    // Where the thread ran without polling says more than the poll that it reached in the end.
    if (known->stack && known->arrived_ns)
        return;
    dictionary_ref(thread);
    dictionary_ref(stack);
    dictionary_ref(known->stack);
    release(known);
    *known = (struct late_sample){ record->tid, record->time_ns, known->arrived_ns, thread, stack, known->stack };
}

// Returns the sample of the thread that the safepoint waited for, or NULL. That is the first to arrive near the end of
// the delay: on JDK 8 and 11, others that had queued behind it follow. A thread that arrives by entering native code
// does not block, and is known only by having been sampled late in the delay.
static const struct late_sample *late_sample(const struct safepoint_tracker *tracker, uint64_t reach_ns)
{
    const struct late_sample *arrival = NULL, *latest = NULL;
    uint64_t start_ns = tracker->current.start_ns;
    if (tracker->samples_number != tracker->current.number)
        return NULL;
    array__each (sample, &tracker->samples) {
        if (sample->arrived_ns + VM_THREAD_NAP_NS >= start_ns + reach_ns / 5 * 4 && sample->arrived_ns &&
            (!arrival || sample->arrived_ns < arrival->arrived_ns))
            arrival = sample;
        latest = !latest || sample->time_ns > latest->time_ns ? sample : latest;
    }
    return arrival ? arrival : latest && latest->time_ns >= start_ns + reach_ns / 3 ? latest : NULL;
}

// Emits the current safepoint from where its last part ended, up to `elapsed_ns` after its start.
static void emit_part(struct safepoint_tracker *tracker, uint64_t elapsed_ns, bool unfinished)
{
    struct safepoint *current = &tracker->current;
    struct dictionary *dict = process_sink__dictionary(tracker->emitter);
    uint64_t from_ns = current->emitted_ns, reach_ns = MIN(current->reach_ns, elapsed_ns);
    uint64_t pid = process_sink__process(tracker->emitter)->info.pid;
    struct event event = { .kind = EVENT_SAFEPOINT,
                           .time_ns = current->start_ns + from_ns,
                           .duration_ns = MAX(elapsed_ns, from_ns) - from_ns,
                           .count = current->count };
    event.weight = event.duration_ns;
    event.safepoint = (struct safepoint_details){
        .id = pid * IDS_PER_PROCESS + current->number % IDS_PER_PROCESS,
        .reach_ns = MAX(reach_ns, from_ns) - from_ns,
        .operation = dictionary__text_if_any(dict, current->operation.name),
        .cause = dictionary__text_if_any(dict, current->operation.cause),
        .threads = current->threads,
        .earlier_ns = from_ns,
        .continued = from_ns > 0,
        .unfinished = unfinished,
    };
    const struct late_sample *late = event.safepoint.reach_ns ? late_sample(tracker, reach_ns) : NULL;
    if (late) {
        event.thread = late->thread;
        // A thread is often preempted just as it handles its poll, so a sample from the very end says least.
        bool is_at_end = !unfinished && late->time_ns > current->start_ns + reach_ns / 10 * 9;
        event.stack = is_at_end && late->earlier_stack ? late->earlier_stack : late->stack;
    } else {
        const struct frame *frames[2] = { dictionary__native_frame(dict, LIBRARY_JVM, FRAME_NO_LATE_THREAD,
                                                                   FRAME_NATIVE) };
        event.stack = process_sink__stack(tracker->emitter, frames, 1);
    }
    process_sink__emit(tracker->emitter, &event);
    current->emitted_ns = elapsed_ns;
}

static void emit_pause(struct safepoint_tracker *tracker, uint64_t duration_ns)
{
    const struct safepoint *current = &tracker->current;
    uint64_t reach_ns = MIN(current->reach_ns, duration_ns);
    struct event event = { .kind = EVENT_COLLECTION,
                           .time_ns = current->start_ns + reach_ns,
                           .duration_ns = duration_ns - reach_ns,
                           .collection.number = COLLECTION_NUMBER_UNKNOWN };
    event.name = dictionary__text(process_sink__dictionary(tracker->emitter), current->operation.name);
    process_sink__emit(tracker->emitter, &event);
}

void safepoint_tracker__take(struct safepoint_tracker *tracker, const struct safepoint_record *record,
                             bool emits_pauses)
{
    struct safepoint *current = &tracker->current;
    bool has_ended = record->phase == PHASE_RUNNING;
    uint64_t duration_ns = has_ended ? duration_of(tracker, record->growth) : 0;
    if (!current->is_open || current->number != record->number - (MAX(record->growth[SAFEPOINTS_BEGUN], 1) - 1))
        *current = (struct safepoint){ 0 };
    // Only the end shows the true start. What earlier parts have covered ends where it did.
    uint64_t start_ns = start_of(tracker, record, tracker->end_ns);
    if (current->emitted_ns && has_ended)
        current->emitted_ns = MAX(current->start_ns + current->emitted_ns, start_ns + 1) - start_ns;
    if (!current->emitted_ns || has_ended)
        current->start_ns = start_ns;
    current->is_open = !has_ended;
    current->number = record->number;
    current->count = record->growth[SAFEPOINTS_BEGUN];
    current->reach_ns = record->phase == PHASE_SYNCHRONIZING ? UINT64_MAX : record->growth[SAFEPOINT_SYNC_TIME];
    current->threads = record->threads;
    current->operation = operation_log__read(&tracker->log, record, duration_ns);
    if (!has_ended)
        return;
    if (duration_ns)
        emit_part(tracker, duration_ns, false);
    if (duration_ns && emits_pauses && current->operation.is_collection)
        emit_pause(tracker, duration_ns);
    forget_samples(tracker);
    if (duration_ns)
        tracker->end_ns = record->record.time_ns;
}

void safepoint_tracker__take_earlier(struct safepoint_tracker *tracker, const __u64 counters[SAFEPOINT_COUNTERS],
                                     uint64_t start_ns)
{
    tracker->current = (struct safepoint){ .number = counters[SAFEPOINTS_BEGUN],
                                           .count = counters[SAFEPOINTS_BEGUN],
                                           .start_ns = start_ns,
                                           .reach_ns = counters[SAFEPOINT_SYNC_TIME] };
    if (counters[SAFEPOINT_TIME])
        emit_part(tracker, duration_of(tracker, counters), false);
}

void safepoint_tracker__flush(struct safepoint_tracker *tracker, uint64_t now_ns, uint64_t min_ns)
{
    const struct safepoint *current = &tracker->current;
    // A JVM exits at a safepoint that it never leaves, and for which it logs no operation of its own. That is no stop
    // of the application, unless the JVM hangs in reaching it.
    const char *name = current->operation.name;
    if (!name[0] || strcmp(name, NO_OPERATION) == 0 || strcmp(name, "Exit") == 0) {
        if (current->reach_ns != UINT64_MAX)
            return;
        min_ns = MAX(min_ns, HANG_NS);
    }
    if (current->is_open && now_ns > current->start_ns + current->emitted_ns + min_ns)
        emit_part(tracker, now_ns - current->start_ns, true);
}
