#include "report/memory_use.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/units.h"
#include "report/phrases.h"

#define MAX_POINTS 240
#define MIN_POINTS 4
#define MIN_SPAN (5 * SECOND)
// Less growth than both of these is not worth a mention.
#define MIN_GROWTH (2 * MIB)
#define MIN_GROWTH_OF_RSS 0.005

const char *const memory_part_names[PART_COUNT] = {
    [PART_HEAP] = "Java heap",
    [PART_METASPACE] = "metaspace",
    [PART_CODE_CACHE] = "code cache",
    [PART_STACKS] = "thread stacks",
    [PART_DIRECT_BUFFERS] = "direct buffers",
    [PART_MALLOC_FREE] = "freed, but kept by malloc",
    [PART_OTHER] = "malloc and other anonymous memory",
    [PART_FILES] = "mapped files",
};

static uint64_t total_of(const uint64_t parts[PART_COUNT])
{
    uint64_t total = 0;
    for (enum memory_part part = 0; part < PART_COUNT; part++)
        total += parts[part];
    return total;
}

static const struct memory_point *last_of(const struct memory_history *history)
{
    return &history->points.items[history->points.count - 1];
}

static void thin(struct memory_history *history)
{
    struct memory_point *points = history->points.items;
    for (size_t i = 0; i < MAX_POINTS / 2; i++)
        points[i] = points[2 * i];
    history->points.count = MAX_POINTS / 2;
    history->min_gap_ns = (points[MAX_POINTS / 2 - 1].time_ns - points[0].time_ns) / (MAX_POINTS / 2);
}

void memory_use__add(struct memory_use *use, const struct event *event)
{
    if (!event->process || !total_of(event->memory.parts))
        return;
    struct memory_history *history = map__get(&use->by_process, process__key(event->process));
    if (!history) {
        map__put(&use->by_process, process__key(event->process), history = mem_new(struct memory_history));
        array__push(&use->histories, history);
    }
    history->process = event->process;
    if (history->points.count == MAX_POINTS)
        thin(history);

    // Recordings may be named in any order.
    size_t at = history->points.count;
    while (at && history->points.items[at - 1].time_ns > event->time_ns)
        at--;
    struct memory_point *points = array__reserve(&history->points, 1);
    if (at > 1 && points[at - 1].time_ns - points[at - 2].time_ns < history->min_gap_ns)
        at--;
    else
        memmove(points + at + 1, points + at, (history->points.count++ - at) * sizeof(*points));
    points[at] = (struct memory_point){ event->time_ns, event->memory.cgroup_used, event->memory.cgroup_limit, { 0 } };
    memcpy(points[at].parts, event->memory.parts, sizeof(points[at].parts));
}

// The least that a part took from one point to the end. Memory that comes and goes does not raise it.
static uint64_t floor_from(const struct memory_history *history, size_t first, enum memory_part part)
{
    uint64_t min = UINT64_MAX;
    for (size_t i = first; i < history->points.count; i++)
        min = MIN(min, history->points.items[i].parts[part]);
    return min;
}

// Only the second half counts, since every part grows while a JVM starts. A part grows if it ends above all that it
// took early in that half, and has not come back down in the last quarter.
static void judge(struct memory_history *history)
{
    const struct memory_point *points = history->points.items, *last = last_of(history);
    size_t count = history->points.count, middle = (count - 1) / 2, late = count - 1 - MAX(count / 4, 1);
    history->is_judged =
        count >= MIN_POINTS && last->time_ns - points[0].time_ns >= MIN_SPAN && last->time_ns > points[middle].time_ns;
    double least = fmax(MIN_GROWTH, MIN_GROWTH_OF_RSS * (double)total_of(last->parts));
    for (enum memory_part part = 0; history->is_judged && part < PART_COUNT; part++) {
        uint64_t earlier_peak = 0;
        for (size_t i = middle / 2; i <= middle; i++)
            earlier_peak = MAX(earlier_peak, points[i].parts[part]);
        double growth = (double)last->parts[part] - (double)points[middle].parts[part];
        bool stays_up = floor_from(history, late + 1, part) > earlier_peak;
        if (stays_up && (double)last->parts[part] - (double)earlier_peak >= least)
            history->rates[part] = growth * SECOND / (double)(last->time_ns - points[middle].time_ns);
    }
}

static enum memory_part fastest(const double rates[PART_COUNT])
{
    enum memory_part best = 0;
    for (enum memory_part part = 0; part < PART_COUNT; part++)
        best = rates[part] > rates[best] ? part : best;
    return best;
}

static int by_growth(const void *one, const void *other)
{
    const struct memory_history *a = *(struct memory_history *const *)one, *b = *(struct memory_history *const *)other;
    double a_rate = a->rates[fastest(a->rates)], b_rate = b->rates[fastest(b->rates)];
    uint64_t a_size = total_of(last_of(a)->parts), b_size = total_of(last_of(b)->parts);
    return a_rate != b_rate ? (a_rate < b_rate) - (a_rate > b_rate) : (a_size < b_size) - (a_size > b_size);
}

void memory_use__judge(struct memory_use *use)
{
    array__each (history, &use->histories)
        judge(*history);
    if (use->histories.count)
        qsort((void *)use->histories.items, use->histories.count, sizeof(*use->histories.items), by_growth);
}

void memory_use__free(struct memory_use *use)
{
    array__each (history, &use->histories) {
        array__free(&(*history)->points);
        free(*history);
    }
    array__free(&use->histories);
    map__free(&use->by_process);
}

void memory_part__phrase_next_step(struct buffer *out, enum memory_part part, uint32_t pid, bool has_native_leaks)
{
    switch (part) {
    case PART_HEAP:
        buffer__printf(out, "A heap fills up to -Xmx even without a leak. To look for one: weft record --live -p %u",
                       pid);
        break;
    case PART_METASPACE:
        buffer__printf(out, "Classes are being loaded. To see by which loaders: jcmd %u VM.classloader_stats", pid);
        break;
    case PART_CODE_CACHE:
        buffer__printf(out, "The JIT compilers are at work. It stops at -XX:ReservedCodeCacheSize");
        break;
    case PART_STACKS:
        buffer__printf(out, "There are more threads, or deeper ones. To see them: weft record --wall -p %u", pid);
        break;
    case PART_MALLOC_FREE:
        buffer__printf(out, "That is no leak. With glibc, try MALLOC_ARENA_MAX=2, or: jcmd %u System.trim_native_heap",
                       pid);
        break;
    case PART_FILES:
        buffer__printf(out, "The kernel can drop such pages, unless they are on tmpfs. To list them: pmap -x %u", pid);
        break;
    default:
        if (has_native_leaks)
            buffer__printf(out, "The native leak suspects (-e nativeleak) say who allocated it");
        else
            buffer__printf(out, "To see who allocates it: weft record --nativemem -p %u", pid);
    }
}

static struct quantity format_rate(double rate)
{
    struct quantity quantity = { "" };
    if (rate > 0)
        snprintf(quantity.text, sizeof(quantity.text), "+%.20s/s", format_size((uint64_t)fmin(rate, 1e18)).text);
    return quantity;
}

void memory_history__phrase(const struct memory_history *history, bool has_native_leaks, struct buffer *out)
{
    double rates[PART_COUNT];
    memcpy(rates, history->rates, sizeof(rates));
    double top = rates[fastest(rates)];
    if (!history->is_judged)
        buffer__printf(out, "There are too few measurements to judge growth. Record for longer.\n");
    else if (top == 0)
        buffer__printf(out, "No part grew in the second half of the recording.\n");
    // A heap that fills up for the first time outruns most leaks, so it does not raise the bar for the other parts.
    rates[PART_HEAP] = 0;
    double least = rates[fastest(rates)] / 10;
    rates[PART_HEAP] = history->rates[PART_HEAP];
    for (enum memory_part part; rates[part = fastest(rates)] > least; rates[part] = 0) {
        buffer__printf(out, "Growing: %s, %s. ", memory_part_names[part], format_rate(rates[part]).text);
        memory_part__phrase_next_step(out, part, history->process->info.pid, has_native_leaks);
        buffer__printf(out, "\n");
    }
}

void memory_history__print(const struct memory_history *history, bool has_native_leaks, struct printer *printer)
{
    const struct memory_point *first = history->points.items, *last = last_of(history);
    printer__line(printer, "%s", "");
    buffer__printf(&printer->line, "== Memory of ");
    phrase_process(&printer->line, history->process);
    buffer__printf(&printer->line, ": %s resident", format_size(total_of(last->parts)).text);
    if (last->cgroup_limit)
        buffer__printf(&printer->line, "; its cgroup uses %s of %s", format_size(last->cgroup_used).text,
                       format_size(last->cgroup_limit).text);
    else if (last->cgroup_used)
        buffer__printf(&printer->line, "; its cgroup uses %s, with no limit", format_size(last->cgroup_used).text);
    printer__line(printer, "%s", "");
    printer__line(printer, "  %9s %9s %12s  part", "at first", "at last", "growth");
    for (enum memory_part part = 0; part < PART_COUNT; part++) {
        if (part != PART_MALLOC_FREE || first->parts[part] || last->parts[part])
            printer__line(printer, "  %9s %9s %12s  %s", format_size(first->parts[part]).text,
                          format_size(last->parts[part]).text, format_rate(history->rates[part]).text,
                          memory_part_names[part]);
    }
    struct buffer verdict = { 0 };
    memory_history__phrase(history, has_native_leaks, &verdict);
    printer__lines(printer, 2, &verdict);
    buffer__free(&verdict);
}
