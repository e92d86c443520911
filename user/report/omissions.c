#include "report/omissions.h"

#include <string.h>

#include "model/gaps.h"
#include "report/phrases.h"
#include "report/ranking.h"

#define MAX_REQUESTED 64
#define MAX_GAPS_SHOWN 12
#define MAX_UNREAD_NAMED 12
#define MAX_STACKLESS_NAMED 3 // the JDK has about a hundred types for its settings and statistics

static void add_gap(struct omissions *omissions, const struct event *event, bool is_explicit)
{
    uint64_t position = map__number(&omissions->gap_positions, (uintptr_t)event->name);
    if (!position) {
        array__push(&omissions->gaps, (struct reported_gap){ event->name, event->gap.affects, event->process, { 0 } });
        map__put_number(&omissions->gap_positions, (uintptr_t)event->name, position = omissions->gaps.count);
    }
    if (is_explicit) // a setting that implies the same gap knows less of what it affects
        omissions->gaps.items[position - 1].affects = event->gap.affects;
    if (event->process)
        map__put_number(&omissions->gaps.items[position - 1].pids, event->process->info.pid, 1);
}

void omissions__add_gap(struct omissions *omissions, struct dictionary *dict, const char *description)
{
    add_gap(omissions,
            &(struct event){ .name = dictionary__text(dict, description),
                             .gap.affects = dictionary__text(dict, AFFECTS_ALL) },
            true);
}

void omissions__add_unread(struct omissions *omissions, const struct symbol *type, bool has_stacks, uint64_t count)
{
    totals_add(has_stacks ? &omissions->unread_stacks : &omissions->unread_others, type, count);
}

static void add_requested(struct omissions *omissions, struct dictionary *dict, const char *list)
{
    for (size_t length; *list && omissions->requested.count < MAX_REQUESTED;
         list += length + strspn(list + length, ", ")) {
        length = strcspn(list, ",");
        const struct symbol *name = dictionary__symbol(dict, list, length);
        bool is_known = false;
        array__each (known, &omissions->requested)
            is_known |= *known == name;
        if (!is_known)
            array__push(&omissions->requested, name);
    }
}

void omissions__take(struct omissions *omissions, struct dictionary *dict, const struct event *event)
{
    struct event gap;
    if (event->kind == EVENT_LOSS)
        totals_add(&omissions->losses, event->name, event->count);
    else if (event->kind == EVENT_GAP)
        add_gap(omissions, event, true);
    else if (gap_from_setting(dict, event, &gap))
        add_gap(omissions, &gap, false);
    else if (event->kind == EVENT_SETTING && strcmp(event->name->text, SETTING_EVENTS) == 0)
        add_requested(omissions, dict, event->setting.value->text);
    else if (event->kind == EVENT_SETTING && strcmp(event->name->text, SETTING_HAS_END) == 0)
        omissions->awaits_end = true;
    else if (event->kind == EVENT_SETTING && strcmp(event->name->text, SETTING_IS_PART) == 0)
        omissions->is_part = true;
}

void omissions__free(struct omissions *omissions)
{
    array__each (gap, &omissions->gaps)
        map__free(&gap->pids);
    array__free(&omissions->gaps);
    array__free(&omissions->requested);
    map__free(&omissions->gap_positions);
    map__free(&omissions->losses);
    map__free(&omissions->unread_stacks);
    map__free(&omissions->unread_others);
}

static bool affects_kind(const struct reported_gap *gap, const char *kind)
{
    enum event_kind known;
    return kind_list_has(gap->affects->text, kind) ||
           (!event_kind_by_name(kind, &known) && kind_list_has(gap->affects->text, event_kinds[EVENT_PERF].name));
}

bool omissions__affects(const struct omissions *omissions, const struct reported_gap *gap, const char *kind)
{
    if (!gap->affects->length)
        return true;
    if (kind)
        return affects_kind(gap, kind);
    for (enum event_kind known = 0; known < EVENT_KIND_COUNT; known++) {
        if (event_kind_has(known, KIND_BY_ANNOTATION) && event_kind_name(known) &&
            affects_kind(gap, event_kind_name(known)))
            return true;
    }
    array__each (requested, &omissions->requested) {
        if (affects_kind(gap, (*requested)->text))
            return true;
    }
    return !omissions->requested.count; // not every recording says what was asked for
}

static void phrase_gap(struct buffer *out, const struct reported_gap *gap)
{
    if (gap->pids.count > 1) {
        buffer__printf(out, "%zu processes: ", gap->pids.count);
    } else if (gap->process) {
        phrase_process(out, gap->process);
        buffer__printf(out, ": ");
    }
    phrase_name(out, gap->description->text);
    buffer__printf(out, "\n");
}

// Returns how many it has named.
static size_t phrase_types(struct buffer *out, const struct map *counts, size_t max, bool is_first)
{
    ranking types = rank(counts);
    size_t named = 0;
    for (; named < types.count && named < max; named++) {
        buffer__printf(out, "%s%s ", is_first && !named ? "" : ", ", format_count(types.items[named].total).text);
        phrase_name(out, ((const struct symbol *)types.items[named].object)->text);
    }
    array__free(&types);
    return named;
}

static void phrase_unread(const struct omissions *omissions, struct buffer *out, const char *label)
{
    size_t types = omissions->unread_stacks.count + omissions->unread_others.count;
    if (!types)
        return;
    buffer__printf(out, "Not read%s: ", label);
    size_t named = phrase_types(out, &omissions->unread_stacks, MAX_UNREAD_NAMED, true);
    named += phrase_types(out, &omissions->unread_others, MAX_STACKLESS_NAMED, !named);
    if (named < types)
        buffer__printf(out, ", and %zu more of the types that 'jfr summary' lists", types - named);
    buffer__printf(out, "\n");
}

void omissions__describe(const struct omissions *omissions, struct buffer *out, const char *label, const char *kind)
{
    size_t count = 0;
    array__each (gap, &omissions->gaps) {
        if (omissions__affects(omissions, gap, kind) && count++ < MAX_GAPS_SHOWN) {
            buffer__printf(out, "Incomplete%s: ", label);
            phrase_gap(out, gap);
        }
    }
    if (count > MAX_GAPS_SHOWN)
        buffer__printf(out, "Incomplete%s: %zu more gaps; --pid or --pod shows those of one process or pod\n", label,
                       count - MAX_GAPS_SHOWN);

    ranking losses = rank(&omissions->losses);
    array__each (loss, &losses) {
        buffer__printf(out, "Lost%s: %s ", label, format_count(loss->total).text);
        phrase_name(out, ((const struct symbol *)loss->object)->text);
        buffer__printf(out, "\n");
    }
    array__free(&losses);
    if (!kind)
        phrase_unread(omissions, out, label);
}
