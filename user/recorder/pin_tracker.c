#include "recorder/pin_tracker.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/map.h"
#include "model/frames.h"

#define PART_NS (5 * SECOND)

struct ongoing_pin {
    struct event event; // from the end of the last part on; what it points to is referenced
    uint64_t since_ns;
};

struct pin_tracker {
    struct process_state *process;
    struct map by_tid;
    uint64_t reset_ns;
};

struct pin_tracker *pin_tracker__new(struct process_state *process)
{
    struct pin_tracker *tracker = mem_new(struct pin_tracker);
    *tracker = (struct pin_tracker){ .process = process, .reset_ns = process->config.start_ns };
    return tracker;
}

static void change_refs(const struct event *event, void (*change)(const void *))
{
    change(event->thread);
    change(event->stack);
    change(event->context.labels);
    change(event->pinned.carrier);
    change(event->pinned.operation);
    change(event->pinned.reason);
}

static void free_pin(struct ongoing_pin *pin)
{
    if (pin)
        change_refs(&pin->event, dictionary_unref);
    free(pin);
}

static void forget_all(struct pin_tracker *tracker)
{
    map__each (slot, &tracker->by_tid)
        free_pin(slot->value);
    map__free(&tracker->by_tid);
}

void pin_tracker__free(struct pin_tracker *tracker)
{
    if (tracker)
        forget_all(tracker);
    free(tracker);
}

// The JDK's words for what the thread is blocked in. NULL if the JVM has stopped it for reasons of its own, such as a
// GC. `top` is the innermost Java frame.
static const char *operation_of(const struct snapshot *snapshot, const struct stack *stack, size_t top)
{
    const struct frame *frame = stack->frames[top];
    if (snapshot->flags & SNAPSHOT_ENTERS_MONITOR)
        return "Contended monitor enter";
    if (frame__is_method(frame, "jdk/internal/misc/Unsafe", "park"))
        return "LockSupport.park";
    if (frame__is_method(frame, "java/lang/Object", "wait0"))
        return "Object.wait";
    for (size_t i = 0; i < top; i++) {
        if (frame__is_in(stack->frames[i], LIBRARY_JVM) && stack->frames[i]->kind == FRAME_CPP)
            return NULL;
    }
    bool is_in_library =
        top > 0 && !frame__is_java(stack->frames[top - 1]) && stack->frames[top - 1]->kind != FRAME_KERNEL;
    return is_in_library ? "Native call" : NULL;
}

static const struct symbol *describe(struct dictionary *dict, const char *what, const struct frame *frame)
{
    struct buffer text = { 0 };
    buffer__printf(&text, "%s %s.%s", what, frame->method->type->name->text, frame->method->name->text);
    if (frame->line)
        buffer__printf(&text, ":%u", frame->line);
    const struct symbol *symbol = dictionary__text(dict, buffer__text(&text));
    buffer__free(&text);
    return symbol;
}

// Names the innermost frame that cannot be frozen, or returns NULL.
static const struct symbol *find_reason(struct dictionary *dict, const struct stack *stack, size_t top,
                                        size_t locking_frame)
{
    bool is_below_native = false;
    for (size_t i = top; i < stack->depth && !frame__is_marker(stack->frames[i]); i++) {
        const struct frame *frame = stack->frames[i];
        if (!frame__is_java(frame))
            is_below_native = true;
        else if (is_below_native)
            return describe(dict, "native frame", frame);
        else if (strcmp(frame->method->name->text, "<clinit>") == 0)
            return describe(dict, "class initializer", frame);
        else if (i + 1 == locking_frame)
            return describe(dict, "synchronized in", frame);
    }
    return NULL;
}

static bool describe_pin(const struct pin_tracker *tracker, const struct snapshot *snapshot, size_t locking_frame,
                         struct event *event)
{
    struct dictionary *dict = tracker->process->session->dict;
    const struct stack *stack = event->stack;
    size_t top = 0;
    while (top < stack->depth && !frame__is_java(stack->frames[top]))
        top++;
    const char *operation = top < stack->depth ? operation_of(snapshot, stack, top) : NULL;
    if (!operation)
        return false;
    event->pinned.operation = dictionary__text(dict, operation);
    event->pinned.carrier = process_sink__find_thread(tracker->process->emitter, snapshot->record.tid);
    if (strcmp(operation, "Native call") == 0)
        event->pinned.reason = describe(dict, "native frame", stack->frames[top]);
    else
        event->pinned.reason = find_reason(dict, stack, top, locking_frame);
    if (!event->pinned.reason && snapshot->flags & SNAPSHOT_ENTERS_MONITOR && stack->frames[top]->kind != FRAME_NATIVE)
        event->pinned.reason = describe(dict, "synchronized in", stack->frames[top]);
    return true;
}

static void emit(struct pin_tracker *tracker, struct event event, uint64_t until_ns, uint64_t weight_ns)
{
    if (until_ns <= event.time_ns)
        return;
    event.duration_ns = until_ns - event.time_ns;
    event.weight = weight_ns ? weight_ns : event.duration_ns;
    event.pinned.waiting = carrier_queue__longest(&tracker->process->carrier_queue, event.time_ns, until_ns);
    process_sink__emit(tracker->process->emitter, &event);
}

// The time that a wait stands for. Without --offcpu, BPF keeps the waits that contain a tick of the wall clock.
static uint64_t weight_of(const struct sampling *sampling, const struct wait *wait)
{
    uint64_t duration_ns = wait->record.time_ns - wait->info.since_ns;
    if (sampling->off_cpu)
        return wait->info.weight_ns;
    uint64_t ticks_ns = wait->info.wall_ticks * sampling->wall_ns;
    return ticks_ns && duration_ns >= sampling->wall_ns ? duration_ns : ticks_ns;
}

void pin_tracker__take(struct pin_tracker *tracker, const struct wait *wait, const struct thread *thread,
                       const struct stack *stack, const struct event_context *context, size_t locking_frame)
{
    const struct sampling *sampling = &tracker->process->session->options.sampling;
    const struct wait_info *info = &wait->info;
    bool is_ongoing = wait->record.type == RECORD_WAIT_ONGOING;
    struct ongoing_pin *pin = map__get(&tracker->by_tid, wait->record.tid);
    if (pin && pin->since_ns == info->since_ns && is_ongoing)
        return;
    if (pin && pin->since_ns == info->since_ns)
        emit(tracker, pin->event, wait->record.time_ns, 0);
    if (pin && pin->since_ns <= info->since_ns)
        free_pin(map__remove(&tracker->by_tid, wait->record.tid));

    const struct snapshot *snapshot = record__snapshot(&wait->record);
    uint64_t weight_ns = is_ongoing ? sampling->off_cpu || sampling->wall_ns : weight_of(sampling, wait);
    struct event event = {
        .kind = EVENT_PINNED, .time_ns = info->since_ns, .thread = thread, .stack = stack, .context = *context
    };
    if (!thread->info.is_virtual || !snapshot || !stack || !weight_ns || info->state > WAIT_DISK ||
        !describe_pin(tracker, snapshot, locking_frame, &event))
        return;
    if (!is_ongoing) {
        emit(tracker, event, wait->record.time_ns, weight_ns);
    } else if (!map__get(&tracker->by_tid, wait->record.tid)) {
        event.time_ns = MAX(event.time_ns, tracker->reset_ns);
        change_refs(&event, dictionary_ref);
        map__put(&tracker->by_tid, wait->record.tid,
                 mem_copy(&(struct ongoing_pin){ event, info->since_ns }, sizeof(*pin)));
    }
}

void pin_tracker__flush(struct pin_tracker *tracker, uint64_t now_ns, bool end_of_chunk)
{
    map__each (slot, &tracker->by_tid) {
        struct event *event = &((struct ongoing_pin *)slot->value)->event;
        if (now_ns > event->time_ns + (end_of_chunk ? 0 : PART_NS)) {
            emit(tracker, *event, now_ns, 0);
            event->time_ns = now_ns;
        }
    }
}

void pin_tracker__reset(struct pin_tracker *tracker, uint64_t now_ns)
{
    pin_tracker__flush(tracker, now_ns, true);
    forget_all(tracker);
    tracker->reset_ns = now_ns;
}
