// Writes a series of survivors for the page, with its leak suspects. The head of page/leaks.js describes the data.
#include <sys/param.h>

#include "report/page_writer.h"
#include "report/phrases.h"

// Of a process. The others are still listed, by their class, call site and size.
#define MAX_DESCRIBED_SITES 100

static uint64_t snapshot_time(const struct heap *heap)
{
    return heap->survivors.count ? heap->snapshot_ns : heap->last_ns;
}

static struct timed_key key_of(const struct leak_site *site, const struct stack *stack, const struct thread *thread)
{
    return (struct timed_key){ .subject = site, .object = stack, .thread = thread, .process = site->heap->process };
}

static void add_survivor(struct page *page, const struct heap *heap, const struct survivor *survivor,
                         struct timed_table *table)
{
    struct report *report = page->report;
    const struct event_context *context = &survivor->context;
    struct timed_key key = key_of(survivor->site, survivor->stack,
                                  shown_threads__get(&report->shown_threads, report->dict, survivor->thread));
    key.endpoint = label_set__find(context->labels, LABEL_ENDPOINT);
    uint64_t time_ns = heap->snapshot_ns - survivor->age_ns;
    size_t listed = map__number(
        &page->traces, trace_key(&(struct request){ .trace_id_hi = context->trace_id_hi, context->trace_id_lo }));
    timed_table__add(table, key,
                     (struct timed_row){ .request = listed ? report->requests.slowest.items[listed - 1].serial : 0,
                                         .start_ns = time_ns,
                                         .end_ns = time_ns,
                                         .count = 1,
                                         .weight = (double)survivor->bytes });
}

// These are the events that add_survivors in report.c adds to the series.
static void add_survivors(struct page *page, const struct leaks *leaks, struct timed_table *table)
{
    array__each (heap, &leaks->heaps) {
        array__each (survivor, &(*heap)->survivors)
            add_survivor(page, *heap, survivor, table);
    }
    array__each (entry, &leaks->sites) {
        const struct leak_site *site = *entry;
        if (!site->heap->survivors.count && site->samples)
            timed_table__add(table, key_of(site, site->stack, NULL),
                             (struct timed_row){ .start_ns = site->heap->last_ns,
                                                 .end_ns = site->heap->last_ns,
                                                 .count = (double)site->samples,
                                                 .weight = (double)site->bytes });
    }
}

static void put_description(struct page *page, const struct leaks *leaks, size_t index)
{
    const struct leak_site *site = leaks->sites.items[index];
    phrase_retained(&page->scratch, site);
    buffer__printf(&page->scratch, " (");
    phrase_confidence(&page->scratch, site);
    buffer__printf(&page->scratch, ")%s", site->heap->snapshots > 1 && site->trend != TREND_STEADY ? ", " : "");
    phrase_growth(&page->scratch, site);
    page__scratch(page, "retained");
    phrase_age(&page->scratch, site);
    page__scratch(page, "age");
    phrase_holder(&page->scratch, site);
    page__scratch(page, "holder");

    // The text numbers its suspects. The page cannot, since the filters choose among them.
    struct site_difference difference;
    if (!leaks__find_difference(leaks, index, &difference))
        return;
    buffer__printf(&page->scratch, "has ");
    phrase_caller(&page->scratch, difference.here);
    buffer__printf(&page->scratch, " where a similar suspect has ");
    phrase_caller(&page->scratch, difference.there);
    page__scratch(page, "difference");
}

static void put_history(struct page *page, const struct leak_site *site)
{
    page__open(page, "history", '[');
    array__each (point, &site->history) {
        if (point > site->history.items && point->bytes == point[-1].bytes && point->samples == point[-1].samples)
            continue;
        page__time(page, NULL, point->time_ns);
        page__real(page, NULL, (double)point->bytes);
        page__real(page, NULL, (double)point->samples);
    }
    page__close(page, ']');
}

static void put_heaps(struct page *page, const struct leaks *leaks, const struct numbering *heaps)
{
    page__open(page, "heaps", '[');
    array__each (entry, &heaps->objects) {
        const struct heap *heap = *entry;
        struct leaks own = { 0 };
        array__each (site, &leaks->sites) {
            if ((*site)->heap == heap)
                array__push(&own.sites, *site);
        }
        page__open(page, NULL, '{');
        page__integer(page, "process", page__process(page, heap->process));
        page__time(page, "start", heap->first_ns ?: snapshot_time(heap));
        page__time(page, "end", heap->last_ns ?: snapshot_time(heap));
        page__time(page, "snapshot", snapshot_time(heap));
        page__flag(page, "isNative", heap->is_native);
        page__flag(page, "mayHaveGarbage", heap__may_have_garbage(heap));
        phrase_leak_notes(&page->scratch, page->report, &own);
        page__scratch(page, "notes");
        page__close(page, '}');
        array__free(&own.sites);
    }
    page__close(page, ']');
}

void page__put_survivors(struct page *page, const struct series *series, const struct leaks *leaks)
{
    struct dictionary *dict = page->report->dict;
    struct timed_table table = { 0 };
    struct numbering sites = { 0 }, heaps = { 0 };
    struct map described = { 0 };
    add_survivors(page, leaks, &table);

    page__open(page, "sites", '[');
    array__each (entry, &leaks->sites) {
        const struct leak_site *site = *entry;
        size_t index = numbering__of(&sites, site), count = map__number(&described, (uintptr_t)site->heap);
        page__open(page, NULL, '{');
        page__integer(page, "heap", numbering__of(&heaps, site->heap));
        page__integer(page, "key", timed_table__key(&table, key_of(site, site->stack, NULL)));
        page__string(page, "trend", trend_name(site->trend));
        phrase_site_title(&page->scratch, dict, site);
        page__scratch(page, "type");
        phrase_frame(&page->scratch, site->stack->frames[stack_call_site(site->stack)]);
        page__scratch(page, "site");
        if (site->samples && count < MAX_DESCRIBED_SITES) {
            map__put_number(&described, (uintptr_t)site->heap, count + 1);
            put_description(page, leaks, index);
        }
        put_history(page, site);
        page__close(page, '}');
    }
    page__close(page, ']');
    put_heaps(page, leaks, &heaps);

    page__open_table(page, "samples", SAMPLE_FIELDS);
    array__each (key, &table.keys) {
        const struct leak_site *site = key->subject;
        struct bucket bucket = { .stack = key->object, .thread = key->thread };
        if (site->type)
            bucket.detail =
                dictionary__native_frame(dict, LIBRARY_DETAIL, type_name(dict, site->type)->text, FRAME_NATIVE);
        page__put_sample_key(page, series, &bucket, key->process, numbering__of(&sites, site));
    }
    page__close_table(page, &table, COLUMN_COUNT | COLUMN_WEIGHT);

    timed_table__free(&table);
    numbering__free(&sites);
    numbering__free(&heaps);
    map__free(&described);
}
