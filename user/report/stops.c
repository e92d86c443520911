#include "report/stops.h"

#include <sys/param.h>

#include "report/ranking.h"

void stops__add(struct stops *stops, const struct event *event)
{
    struct process_stops *process = map__get(&stops->by_process, process__key(event->process));
    if (!process)
        map__put(&stops->by_process, process__key(event->process), process = mem_new(struct process_stops));
    process->process = event->process;
    if (event->kind == EVENT_COLLECTION) {
        process->pauses++;
        process->pause_ns += event->duration_ns;
        process->longest_pause_ns = MAX(process->longest_pause_ns, event->duration_ns);
    } else if (event->stack && event->stack->depth) {
        safepoint_totals__add(&process->safepoints, event);
        totals_add(event->safepoint.reach_ns ? &process->late_stacks : &process->operations, event->stack,
                   event->duration_ns);
    }
}

void stops__free(struct stops *stops)
{
    map__each (slot, &stops->by_process) {
        struct process_stops *process = slot->value;
        safepoint_totals__free(&process->safepoints);
        map__free(&process->late_stacks);
        map__free(&process->operations);
        free(process);
    }
    map__free(&stops->by_process);
}
