// Heap snapshots: estimates what each allocation site retains from the tracked objects that have survived a GC, and
// emits that as events.
#include <math.h>

#include "agent_client/live_table.h"
#include "base/clock.h"

#define LEADING_SITES 256 // are reported after each GC; the other sites' deaths at the end of the chunk
#define REPORT_INTERVAL SECOND

// 0 for an empty slot, and for an object that no GC has examined.
static uint32_t collections_survived(const struct live_objects *live_objects, const struct live_object *survivor)
{
    const struct wire_swept *swept = &live_objects->swept;
    uint32_t examined_pauses = survivor->skips_young ? swept->wholly_examined_pauses : swept->examined_pauses;
    if (!survivor->site || survivor->progress.pauses >= examined_pauses)
        return 0;
    // The agent learns of a collection a moment after its end, so the count can be one ahead of the pauses.
    uint32_t collections = swept->progress.collections - survivor->progress.collections;
    uint32_t pauses = swept->progress.pauses - survivor->progress.pauses;
    uint32_t survived = collections < pauses ? collections : pauses;
    return survived > 0 ? survived : 1;
}

static double weight_of(const struct live_objects *live_objects, const struct live_object *survivor)
{
    return floor(ldexp((double)survivor->weight / survivor->chance, survivor->level) * live_objects->scale);
}

static uint64_t to_integer(double amount)
{
    return amount < 0x1p62 ? (uint64_t)llround(amount) : 1ULL << 62;
}

static void emit_site(const struct live_objects *live_objects, struct site *site, uint64_t time_ns)
{
    struct event event = {
        .kind = EVENT_LIVE_SITE,
        .time_ns = time_ns,
        .stack = site->stack,
        .type = site->type,
        .weight = to_integer(site->bytes),
        .site = { site->samples, to_integer(site->objects), site->dead_samples, site->dead_lifetime_ns,
                  live_objects->reported_whole_heap },
    };
    process_sink__emit(live_objects->decoding->emitter, &event);
    site->dead_samples = site->dead_lifetime_ns = 0;
    site->reported_bytes = site->bytes;
}

// An estimate from samples can exceed the heap in use, which the true figure cannot. In that case scale all weights
// down.
static void fit_into_heap(struct live_objects *live_objects)
{
    double total = 0, heap_used = (double)live_objects->swept.heap_used;
    live_objects->scale = 1;
    array__each (survivor, &live_objects->slots)
        total += collections_survived(live_objects, survivor) ? weight_of(live_objects, survivor) : 0;
    if (heap_used > 0 && total > heap_used)
        live_objects->scale = heap_used / total;
}

static void sum_sites(struct live_objects *live_objects)
{
    fit_into_heap(live_objects);
    map__each (slot, &live_objects->sites) {
        struct site *site = slot->value;
        site->samples = 0;
        site->bytes = site->objects = 0;
    }
    array__each (survivor, &live_objects->slots) {
        if (collections_survived(live_objects, survivor) == 0)
            continue;
        survivor->site->samples++;
        survivor->site->bytes += weight_of(live_objects, survivor);
        survivor->site->objects += weight_of(live_objects, survivor) / (double)survivor->size;
    }
}

static int most_retained_first(const void *left, const void *right)
{
    double a = (*(struct site *const *)left)->bytes, b = (*(struct site *const *)right)->bytes;
    return (a < b) - (a > b);
}

static bool is_needed(const struct map_slot *slot, void *live_objects)
{
    struct site *site = slot->value;
    if (site->tracked > 0 || site->dead_samples > 0 || site->reported_bytes > 0)
        return true;
    live_objects__free_site(live_objects, site);
    return false;
}

static bool follows_whole_collection(const struct live_objects *live_objects)
{
    uint32_t wholly = live_objects->swept.wholly_examined_pauses;
    return wholly != live_objects->reported_wholly_examined_pauses ||
           (wholly > 0 && wholly == live_objects->swept.examined_pauses);
}

// Emits the totals of the sites. All get the time of the sweep, so that readers see them as one heap snapshot.
static void report_sites(struct live_objects *live_objects, bool with_all_deaths)
{
    ARRAY(struct site *) sites = { 0 };
    if (live_objects->has_new_sweep)
        live_objects->reported_whole_heap = follows_whole_collection(live_objects);
    live_objects->reported_wholly_examined_pauses = live_objects->swept.wholly_examined_pauses;
    sum_sites(live_objects);
    map__each (slot, &live_objects->sites) {
        struct site *site = slot->value;
        if (site->samples > 0 || site->reported_bytes > 0 || (with_all_deaths && site->dead_samples > 0))
            array__push(&sites, site);
    }
    if (sites.count > 0)
        qsort((void *)sites.items, sites.count, sizeof(sites.items[0]), most_retained_first);
    uint64_t time_ns = live_objects->swept.time_ns ? live_objects->swept.time_ns : clock_now_ns();
    for (size_t i = 0; i < sites.count; i++) {
        struct site *site = sites.items[i];
        if (i < LEADING_SITES || site->bytes < site->reported_bytes || (with_all_deaths && site->dead_samples > 0))
            emit_site(live_objects, site, time_ns);
    }
    array__free(&sites);
    map__filter(&live_objects->sites, is_needed, live_objects);
    live_objects->has_new_sweep = false;
}

void live_objects__swept(struct live_objects *live_objects, const struct wire_swept *swept)
{
    live_objects->swept = *swept;
    live_objects->has_new_sweep = true;
    // Report at once after a full GC, before young GCs promote garbage to the old generation again.
    if (!live_objects->reported_whole_heap && follows_whole_collection(live_objects))
        report_sites(live_objects, false);
}

uint32_t live_objects__tick(struct live_objects *live_objects, uint64_t now_ns)
{
    if (live_objects->occupied_bytes > SITE_BYTES_BUDGET &&
        (!live_objects->limit || live_objects->count <= live_objects->limit))
        live_objects->limit = live_objects->count / 2 + 1;

    bool crowded = live_objects->site_bytes - live_objects->occupied_bytes > SITE_BYTES_BUDGET / 2;
    if (crowded || (live_objects->has_new_sweep && now_ns - live_objects->reported_ns >= REPORT_INTERVAL)) {
        if (live_objects->has_new_sweep)
            report_sites(live_objects, crowded);
        else
            map__filter(&live_objects->sites, is_needed, live_objects);
        live_objects->reported_ns = now_ns;
        if (live_objects->occupied_bytes < SITE_BYTES_BUDGET / 4)
            live_objects->limit = live_objects->limit < WIRE_MAX_OBJECTS ? live_objects->limit * 2 : 0;
    }
    return live_objects->limit;
}

void live_objects__emit(struct live_objects *live_objects, uint64_t now_ns, uint64_t heap_used, bool last)
{
    // This is a heap snapshot of its own. With no GC since the last one, it repeats those totals under the new time.
    if (!live_objects->has_new_sweep && live_objects->swept.time_ns)
        live_objects->swept.time_ns = now_ns;
    if (heap_used && (!live_objects->swept.heap_used || heap_used < live_objects->swept.heap_used))
        live_objects->swept.heap_used = heap_used;
    report_sites(live_objects, true);

    array__each (survivor, &live_objects->slots) {
        uint32_t collections = collections_survived(live_objects, survivor);
        if (collections == 0)
            continue;
        struct event event = {
            .kind = EVENT_LIVE,
            .time_ns = now_ns,
            .thread = survivor->thread,
            .stack = survivor->site->stack,
            .type = survivor->site->type,
            .weight = to_integer(weight_of(live_objects, survivor)),
            .live = { .object_id = survivor->id,
                      .allocated_ns = survivor->allocated_ns,
                      .size = survivor->size,
                      .heap_used = heap_used,
                      .collections = collections,
                      .array_length = survivor->array_length,
                      .last = last,
                      .path = survivor->path },
        };
        process_sink__emit(live_objects->decoding->emitter, &event);
    }
}

struct live_summary live_objects__summary(const struct live_objects *live_objects)
{
    struct live_summary summary = { .tracked = live_objects->count };
    summary.heap_collected = live_objects->swept.wholly_examined_pauses > 0;
    array__each (survivor, &live_objects->slots)
        summary.examined += collections_survived(live_objects, survivor) > 0;
    return summary;
}
