#include "report/safepoints.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/units.h"
#include "report/phrases.h"
#include "report/ranking.h"

// Returns a stack of one made-up frame. `process` is the frame that names the process, or NULL.
static const struct stack *stack_named(struct dictionary *dict, const char *name, const struct frame *process)
{
    const struct frame *frames[] = { dictionary__native_frame(dict, LIBRARY_JVM, name, FRAME_NATIVE), process };
    return dictionary__stack(dict, frames, process ? 2 : 1);
}

void safepoint_divide(struct dictionary *dict, const struct event *event, struct event_sink sink)
{
    const struct safepoint_details *details = &event->safepoint;
    size_t depth = event->stack ? event->stack->depth : 0;
    const struct frame *process = depth && frame__is_in(event->stack->frames[depth - 1], LIBRARY_PROCESS)
                                      ? event->stack->frames[depth - 1]
                                      : NULL;
    struct event reach = *event, rest = *event;
    reach.weight = reach.duration_ns = reach.safepoint.reach_ns = MIN(details->reach_ns, event->duration_ns);
    rest.weight = rest.duration_ns = event->duration_ns - reach.duration_ns;
    // The safepoint counts once: with its first part that is not empty.
    reach.count = details->continued ? 0 : event->count;
    rest.count = reach.duration_ns ? 0 : reach.count;

    if (reach.duration_ns) {
        if (!depth)
            reach.stack = stack_named(dict, FRAME_NO_LATE_THREAD, process);
        sink.take(sink.context, &reach);
    }
    if (!rest.duration_ns)
        return;
    const char *operation = details->operation ? details->operation->text
                            : event->count > 1 ? "[several operations]"
                                               : "[unknown operation]";
    char *name = details->cause ? mem_format("%s (%s)", operation, details->cause->text) : mem_string(operation);
    rest.time_ns += reach.duration_ns;
    rest.safepoint.reach_ns = 0;
    rest.thread = NULL;
    rest.stack = stack_named(dict, name, process);
    free(name);
    sink.take(sink.context, &rest);
}

const char *safepoint_part_name(const struct event *part)
{
    return part->safepoint.reach_ns ? "[time to safepoint]" : "[at safepoint]";
}

const struct stack *stack_of_stopped_thread(struct dictionary *dict, const struct stack *stack)
{
    const struct frame *stopped = dictionary__native_frame(dict, LIBRARY_DETAIL, FRAME_STOPPED, FRAME_NATIVE);
    return bucket__stack(&(struct bucket){ .stack = stack, .detail = stopped }, dict,
                         (struct line_options){ .details = true });
}

void safepoint_totals__add(struct safepoint_totals *totals, const struct event *part)
{
    totals->count += part->count;
    totals->total_ns += part->duration_ns;
    totals->latest_ns = part->duration_ns + (part->safepoint.id == totals->latest_id ? totals->latest_ns : 0);
    totals->latest_id = part->safepoint.id;
    totals->longest_ns = MAX(totals->longest_ns, totals->latest_ns);
    if (!part->safepoint.reach_ns)
        return;
    totals->reach_ns += part->duration_ns;
    const struct frame *site = part->stack->depth ? part->stack->frames[stack_call_site(part->stack)] : NULL;
    if (site && frame__is_java(site))
        totals_add(&totals->late_methods, site->method, part->duration_ns);
}

void safepoint_totals__free(struct safepoint_totals *totals)
{
    map__free(&totals->late_methods);
}

void safepoint_totals__describe(const struct safepoint_totals *totals, struct buffer *out)
{
    if (!totals->total_ns)
        return;
    uint64_t count = MAX(totals->count, 1); // a time range may hold only a later part of one
    buffer__printf(out, "Safepoints: %s stop%s, %s in all, the longest %s; %s went to reaching them",
                   format_count(count).text, count == 1 ? "" : "s", format_time(totals->total_ns).text,
                   format_time(totals->longest_ns).text, format_time(totals->reach_ns).text);
    // A thread is named only if it matters.
    ranking methods = rank(&totals->late_methods);
    if (methods.count && methods.items[0].total >= MAX(totals->total_ns / 4, 10 * MILLISECOND)) {
        const struct method *method = methods.items[0].object;
        buffer__printf(out, ", %.0f%% of that waiting for ", percent(methods.items[0].total, totals->reach_ns));
        phrase_name(out, method->type->name->text);
        buffer__printf(out, ".");
        phrase_name(out, method->name->text);
    }
    buffer__printf(out, "\n");
    array__free(&methods);
}
