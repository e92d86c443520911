// The findings about memory: allocation sites that grow, parts of the resident set that grow, and a limit that is near.

#include "report/diagnosis_rules.h"
#include "report/phrases.h"
#include "report/ranking.h"
#include "report/short_stacks.h"

#define MIN_LEAKED (4 * MIB)
#define MAX_LEAKS 2 // of the heap, and as many of native memory
// The compilers' arenas alone can take tens of MiB within seconds.
#define MIN_PART_GROWTH (64 * MIB)
#define MIN_PART_GROWTH_PERCENT 5
#define NEAR_LIMIT_PERCENT 90

static bool has_gained_enough(const struct leak_site *site)
{
    return site->bytes_per_second * (double)(site->heap->last_ns - site->heap->first_ns) / SECOND >= MIN_LEAKED;
}

size_t count_unsettled_leaks(const struct report *report)
{
    size_t count = 0;
    array__each (site, &report->leaks.sites)
        count += (*site)->trend == TREND_UNKNOWN && has_gained_enough(*site);
    return count;
}

static size_t diagnose_leaks(struct examined *examined, const struct leaks *leaks, enum event_kind kind)
{
    size_t count = 0;
    struct buffer figure = { 0 };
    array__each (entry, &leaks->sites) {
        const struct leak_site *site = *entry;
        if (site->trend != TREND_GROWING || !site->samples || !has_gained_enough(site) || count == MAX_LEAKS ||
            process__key(site->heap->process) != process__key(examined->process))
            continue;
        count++;
        figure.size = 0;
        phrase_growth(&figure, site);
        phrase_site_title(&examined->sentence, examined->report->dict, site);
        buffer__printf(&examined->sentence, " from one site keeps growing: %s, with ", buffer__text(&figure));
        phrase_retained(&examined->sentence, site);
        if (site->path)
            buffer__printf(&examined->detail, "held by %s", site->path->text);
        const struct frame *frame = stack_own_frame(site->stack, examined->process);
        examined__add(examined, (struct finding){ FINDING_LEAK, score_of(TIER_GROWS, site->bytes_per_second / MIB),
                                                  buffer__text(&figure), .frame = frame__is_java(frame) ? frame : NULL,
                                                  .view.kind = event_kind_name(kind) });
    }
    buffer__free(&figure);
    return count;
}

// A heap fills up to its limit without a leak, and the kernel can drop the pages of files.
static void diagnose_parts(struct examined *examined, const struct memory_history *history, bool has_native_leak)
{
    const struct memory_point *last = &history->points.items[history->points.count - 1];
    const struct memory_point *middle = &history->points.items[(history->points.count - 1) / 2];
    uint64_t anonymous = 0;
    for (enum memory_part part = 0; part < PART_COUNT; part++)
        anonymous += part == PART_FILES ? 0 : last->parts[part];
    for (enum memory_part part = 0; part < PART_COUNT; part++) {
        uint64_t growth = history->rates[part] > 0 ? last->parts[part] - middle->parts[part] : 0;
        bool is_explained = has_native_leak && (part == PART_OTHER || part == PART_DIRECT_BUFFERS);
        if (part == PART_HEAP || part == PART_FILES || is_explained || growth < MIN_PART_GROWTH ||
            percent(growth, anonymous) < MIN_PART_GROWTH_PERCENT)
            continue;
        struct quantity figure = format_size(growth);
        buffer__printf(&examined->sentence, "the part \"%s\" grew by %s in the last %s, to %s", memory_part_names[part],
                       figure.text, format_time(last->time_ns - middle->time_ns).text,
                       format_size(last->parts[part]).text);
        memory_part__phrase_next_step(&examined->detail, part, history->process->info.pid,
                                      examined->report->native.leaks.sites.count);
        examined__add(examined, (struct finding){ FINDING_MEMORY, score_of(TIER_GROWS, history->rates[part] / MIB),
                                                  .figure = figure.text });
    }
    double share = percent(anonymous, last->cgroup_limit);
    if (share >= NEAR_LIMIT_PERCENT) {
        struct quantity figure = format_percent(share);
        buffer__printf(&examined->sentence,
                       "the process has %s without mapped files, which is %s of its cgroup's limit of %s",
                       format_size(anonymous).text, figure.text, format_size(last->cgroup_limit).text);
        examined__add(examined, (struct finding){ FINDING_MEMORY, score_of(TIER_GROWS, share), .figure = figure.text });
    }
}

void diagnose_memory(struct examined *examined)
{
    const struct report *report = examined->report;
    diagnose_leaks(examined, &report->leaks, EVENT_LIVE);
    bool has_native_leak = diagnose_leaks(examined, &report->native.leaks, EVENT_NATIVE_BLOCK);
    const struct memory_history *history = map__get(&report->memory.by_process, process__key(examined->process));
    if (history)
        diagnose_parts(examined, history, has_native_leak);
}
