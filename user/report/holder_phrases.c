#include "report/holder_phrases.h"

#include <string.h>
#include <sys/param.h>

#include "report/phrases.h"
#include "report/ranking.h"
#include "report/wait_shape.h"

#define MAX_WAKERS 2
#define MAX_HOLDERS 3
#define MAX_ACTIVITIES 3
#define MIN_ACTIVITY_PERCENT 5

const struct symbol *name_in_shares(struct dictionary *dict, const struct thread *thread)
{
    const char *name = thread_name(thread);
    return thread->info.is_virtual ? dictionary__group_name(dict, name) : dictionary__text(dict, name);
}

static ranking rank_names(struct dictionary *dict, const struct map *threads)
{
    struct map names = { 0 };
    map__each (slot, threads)
        totals_add(&names, name_in_shares(dict, (const void *)(uintptr_t)slot->key), slot->number);
    ranking ranked = rank(&names);
    map__free(&names);
    return ranked;
}

// Lists up to `limit` names with their shares of `total_ns`, and returns how many it has listed.
static size_t phrase_shares(struct buffer *out, const ranking *names, size_t limit, uint64_t total_ns)
{
    size_t shown = 0;
    for (; shown < MIN(names->count, limit) && (!shown || percent(names->items[shown].total, total_ns) >= 0.5);
         shown++) {
        buffer__printf(out, "%s", shown ? ", " : "");
        phrase_name(out, ((const struct symbol *)names->items[shown].object)->text);
        buffer__printf(out, " (%.0f%%)", percent(names->items[shown].total, total_ns));
    }
    return shown;
}

void phrase_wakers(struct buffer *out, const struct report *report, const struct wait_group *group)
{
    ranking names = rank_names(report->dict, &group->others);
    if (names.count) {
        buffer__printf(out, "woken by ");
        size_t shown = phrase_shares(out, &names, MAX_WAKERS, group->total_ns);
        if (names.count > shown)
            buffer__printf(out, " and %zu more", names.count - shown);
        buffer__printf(out, "\n");
    }
    array__free(&names);
}

// Short holds are sampled, so the shares can add up to a little more than the whole.
static uint64_t phrase_division(struct buffer *out, const ranking *names, uint64_t waited_ns)
{
    uint64_t known_ns = ranking__sum(names), total_ns = MAX(known_ns, waited_ns), rest_ns = 0;
    buffer__printf(out, "held by ");
    size_t shown = phrase_shares(out, names, MAX_HOLDERS, total_ns);
    for (size_t i = shown; i < names->count; i++)
        rest_ns += names->items[i].total;
    if (percent(rest_ns, total_ns) >= 0.5)
        buffer__printf(out, ", %zu more (%.0f%%)", names->count - shown, percent(rest_ns, total_ns));
    if (percent(total_ns - known_ns, total_ns) >= 0.5)
        buffer__printf(out, "%sunknown (%.0f%%)", shown ? ", " : "", percent(total_ns - known_ns, total_ns));
    buffer__printf(out, "\n");
    return total_ns;
}

void phrase_doing(struct buffer *out, const struct stack *doing)
{
    phrase_frame(out, doing->frames[doing->depth - 1]);
    if (doing->depth > 1) {
        buffer__printf(out, " > ");
        phrase_frame(out, doing->frames[0]);
    }
}

// The shares are of the waiting time. Where the samples cover running and blocked threads alike, they are a fair draw
// from the exact holds, and so are scaled up to those. They are never more than the time in which a holder is known.
static double activity_scale(const struct holders *holders, const struct wait_group *group, uint64_t seen_ns,
                             uint64_t known_ns)
{
    bool sees_all = holders__sees_blocked(holders) && holders__sees_running(holders);
    uint64_t shown_ns = sees_all && seen_ns >= group->exact_ns / 2 ? MAX(seen_ns, group->exact_ns) : seen_ns;
    return seen_ns ? (double)MIN(shown_ns, known_ns) / (double)seen_ns : 1;
}

static void phrase_activity(struct buffer *out, const struct holders *holders, const struct wait_group *group,
                            uint64_t known_ns, uint64_t total_ns)
{
    ranking activity = rank(&group->activity);
    uint64_t seen_ns = ranking__sum(&activity);
    bool sees_blocked = holders__sees_blocked(holders), sees_all = sees_blocked && holders__sees_running(holders);
    double scale = activity_scale(holders, group, seen_ns, known_ns);
    for (size_t i = 0; i < MIN(activity.count, MAX_ACTIVITIES); i++) {
        const struct stack *doing = activity.items[i].object;
        double share = scale * percent(activity.items[i].total, total_ns);
        if (share < MIN_ACTIVITY_PERCENT)
            break;
        buffer__printf(out, "the holder was in ");
        phrase_doing(out, doing);
        buffer__printf(out, " (%.0f%%)\n", share);
    }
    if (seen_ns < known_ns / 2 && !sees_all)
        buffer__printf(out, "no sample shows the holder for most of that time; record with %s\n",
                       sees_blocked ? "CPU samples too" : "--offcpu to see it blocked");
    array__free(&activity);
}

// The agent and other recorders name one holder for each wait, which may have had the lock for only a moment of it.
static void phrase_named_holders(struct buffer *out, const ranking *names)
{
    buffer__printf(out, "held, for an unknown part of the time, by ");
    for (size_t i = 0; i < MIN(names->count, MAX_HOLDERS); i++) {
        buffer__printf(out, "%s", i ? ", " : "");
        phrase_name(out, ((const struct symbol *)names->items[i].object)->text);
    }
    if (names->count > MAX_HOLDERS)
        buffer__printf(out, " and %zu more", names->count - MAX_HOLDERS);
    buffer__printf(out, "\n");
}

void phrase_holders(struct buffer *out, const struct report *report, const struct wait_group *group)
{
    ranking divided = rank_names(report->dict, &group->others), named = rank_names(report->dict, &group->named_holders);
    if (group->is_sampled && divided.count)
        phrase_division(out, &divided, group->total_ns);
    else if (group->has_holds)
        phrase_activity(out, &report->holders, group, ranking__sum(&divided),
                        phrase_division(out, &divided, group->total_ns));
    if (named.count)
        phrase_named_holders(out, &named);
    array__free(&divided);
    array__free(&named);
}

// Returns false if the samples show too little. Flushes count as one activity, from whichever call sites they come.
static bool phrase_main_activity(struct buffer *out, const struct holders *holders, const struct wait_group *group)
{
    ranking activity = rank(&group->activity), names = rank(&group->others);
    uint64_t known_ns = ranking__sum(&names), flush_ns = 0;
    array__each (doing, &activity)
        flush_ns += stack_flush_frame(doing->object) ? doing->total : 0;
    struct ranked first = activity.count ? activity.items[0] : (struct ranked){ 0 };
    double share = activity_scale(holders, group, ranking__sum(&activity), known_ns) *
                   percent(MAX(flush_ns, first.total), MAX(known_ns, group->total_ns));
    array__free(&activity);
    array__free(&names);
    if (!first.object || share < MIN_ACTIVITY_PERCENT)
        return false;
    if (flush_ns > first.total) {
        buffer__printf(out, "; the holder was flushing files (%.0f%%)", share);
        return true;
    }
    const struct stack *doing = first.object;
    buffer__printf(out, "; the holder was in ");
    phrase_short_frame(out, doing->frames[doing->depth - 1]);
    if (doing->depth > 1) {
        buffer__printf(out, " > ");
        phrase_short_frame(out, doing->frames[0]);
    }
    buffer__printf(out, " (%.0f%%)", share);
    return true;
}

void phrase_holder_briefly(struct buffer *out, const struct report *report, const struct wait_group *group)
{
    if (group->has_holds && !group->is_sampled && phrase_main_activity(out, &report->holders, group))
        return;
    struct buffer lines = { 0 };
    phrase_holders(&lines, report, group);
    const char *text = buffer__text(&lines);
    buffer__printf(out, "%s%.*s", text[0] ? "; " : "", (int)strcspn(text, "\n"), text);
    buffer__free(&lines);
}
