#include "agent_client/live_objects.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/map.h"

#define SITE_BYTES_BUDGET (32 * MIB) // beyond it the agent is asked to thin; at twice that, new sites are refused
#define SITE_OVERHEAD 128
#define MAX_NAME_BYTES (128 * MIB) // of the frames and classes that sites keep from being evicted
#define NAME_OVERHEAD 192
#define LEADING_SITES 256 // are reported after each GC; the other sites' deaths at the end of the chunk
#define REPORT_INTERVAL SECOND
#define MAX_PATH_BYTES (64 * MIB) // of the names in all paths
#define MIN_CHANCE 0x1p-64F
#define PATH_OBJECT (1ULL << 62)

// An allocation site: one stack and one class.
struct site {
    const struct stack *stack; // held
    const struct type *type;   // held
    uint32_t tracked;
    uint64_t dead_samples, dead_lifetime_ns; // not yet reported
    double reported_bytes;                   // readers assume this value until the next report
    // As of the last tally.
    uint64_t samples;
    double bytes, objects;
};

struct live_object {
    struct site *site;           // NULL in an empty slot
    const struct thread *thread; // held
    struct root_path *path;
    uint64_t id, allocated_ns, size, weight;
    struct wire_progress progress;
    int32_t array_length;
    float chance;
    uint8_t rank, level;
    bool skips_young;
};

struct live_objects {
    const struct decoder_context *decoding;
    ARRAY(struct live_object) slots;
    struct map sites;
    size_t count, paths, path_bytes;
    size_t site_bytes, occupied_bytes; // of all sites, and of those with objects
    struct map name_uses;              // by frame or class
    size_t name_bytes;
    uint8_t level;
    uint32_t limit;
    uint64_t path_ids;
    struct wire_swept swept;
    bool news, is_partial;
    uint32_t reported_wholly_examined_pauses;
    bool reported_whole_heap;
    double scale; // of all weights, as of the last tally
    uint64_t reported_ns;
};

// Readers tell objects apart by id, across all the processes of a recording. Only the main thread uses this counter.
static uint64_t last_id;

struct live_objects *live_objects__new(const struct decoder_context *decoding)
{
    struct live_objects *live_objects = mem_new(struct live_objects);
    live_objects->decoding = decoding;
    live_objects->path_ids = PATH_OBJECT | (++last_id << 32 & (PATH_OBJECT - 1));
    return live_objects;
}

static size_t bytes_of(const struct site *site)
{
    return SITE_OVERHEAD + site->stack->depth * sizeof(site->stack->frames[0]);
}

static void count_name(struct live_objects *live_objects, const void *name, size_t bytes, int change)
{
    uint64_t before = map__number(&live_objects->name_uses, (uintptr_t)name), after = before + change;
    if (after)
        map__put_number(&live_objects->name_uses, (uintptr_t)name, after);
    else
        map__remove(&live_objects->name_uses, (uintptr_t)name);
    if (!before || !after)
        live_objects->name_bytes += change * (NAME_OVERHEAD + bytes);
}

// Counts each name once, since real stacks share most of their frames. A hostile process could send stacks that each
// have thousands of long names of their own.
static void count_names(struct live_objects *live_objects, const struct site *site, int change)
{
    count_name(live_objects, site->type, site->type->name->length, change);
    for (size_t i = 0; i < site->stack->depth; i++) {
        const struct method *method = site->stack->frames[i]->method;
        count_name(live_objects, site->stack->frames[i],
                   method->type->name->length + method->name->length + method->descriptor->length, change);
    }
}

static void each_name(const struct root_path *path, void (*visit)(const void *thing))
{
    for (size_t i = 0; i < path->length; i++) {
        visit(path->steps[i].type);
        visit(path->steps[i].field);
    }
    visit(path->root_system);
    visit(path->root_type);
    visit(path->root_description);
}

static size_t name_bytes_of(const struct root_path *path)
{
    size_t bytes = 0;
    for (size_t i = 0; i < path->length; i++)
        bytes += path->steps[i].type->name->length + (path->steps[i].field ? path->steps[i].field->length : 0);
    return bytes;
}

static void drop(struct live_objects *live_objects, struct live_object *survivor)
{
    if (!survivor->site)
        return;
    if (--survivor->site->tracked == 0)
        live_objects->occupied_bytes -= bytes_of(survivor->site);
    if (survivor->path) {
        live_objects->path_bytes -= name_bytes_of(survivor->path);
        each_name(survivor->path, dictionary_unref);
        free((void *)survivor->path->steps);
        free(survivor->path);
        live_objects->paths--;
    }
    dictionary_unref(survivor->thread);
    *survivor = (struct live_object){ 0 };
    live_objects->count--;
}

static void free_site(struct live_objects *live_objects, struct site *site)
{
    live_objects->site_bytes -= bytes_of(site);
    count_names(live_objects, site, -1);
    dictionary_unref(site->stack);
    dictionary_unref(site->type);
    free(site);
}

void live_objects__free(struct live_objects *live_objects)
{
    if (!live_objects)
        return;
    array__each (survivor, &live_objects->slots)
        drop(live_objects, survivor);
    map__each (slot, &live_objects->sites)
        free_site(live_objects, slot->value);
    array__free(&live_objects->slots);
    map__free(&live_objects->sites);
    map__free(&live_objects->name_uses);
    free(live_objects);
}

static void set_level(struct live_objects *live_objects, uint8_t level)
{
    if (level > live_objects->level) {
        array__each (survivor, &live_objects->slots) {
            if (survivor->rank < level)
                drop(live_objects, survivor);
            else if (survivor->level < level)
                survivor->level = level;
        }
    }
    live_objects->level = level;
}

static struct site *site_of(struct live_objects *live_objects, const struct event *event)
{
    uint64_t key = (uint64_t)event->stack->entry.id << 32 | event->type->entry.id;
    struct site *site = map__get(&live_objects->sites, key);
    if (site || live_objects->site_bytes > 2 * SITE_BYTES_BUDGET || live_objects->name_bytes > MAX_NAME_BYTES)
        return site;
    site = mem_new(struct site);
    *site = (struct site){ .stack = event->stack, .type = event->type };
    dictionary_ref(site->stack);
    dictionary_ref(site->type);
    live_objects->site_bytes += bytes_of(site);
    count_names(live_objects, site, 1);
    map__put(&live_objects->sites, key, site);
    return site;
}

// Replaces a chance that is out of range, or NaN, by 1.
static float possible(float chance)
{
    return chance >= MIN_CHANCE && chance <= 1 ? chance : 1;
}

static void note_chance(struct live_objects *live_objects, float chance)
{
    if (chance == 1 || live_objects->is_partial)
        return;
    live_objects->is_partial = true;
    process_sink__open_gap(
        live_objects->decoding->emitter, "live objects", "live",
        "this JVM's young collections keep whatever is tracked, so live objects leave out those that have "
        "references, and large ones from sites that make mostly garbage; a leak shows by its arrays of "
        "primitives, strings and boxes, and --live-roots names what holds them");
}

void live_objects__add(struct live_objects *live_objects, const struct event *event, const struct wire_allocation *wire)
{
    set_level(live_objects, wire->level < WIRE_MAX_LEVEL ? wire->level : WIRE_MAX_LEVEL);
    note_chance(live_objects, wire->chance);
    if (wire->slot >= live_objects->decoding->request.live_objects || wire->slot >= WIRE_MAX_OBJECTS)
        return;
    while (live_objects->slots.count <= wire->slot)
        array__push(&live_objects->slots, (struct live_object){ 0 });
    struct live_object *survivor = &live_objects->slots.items[wire->slot];
    drop(live_objects, survivor);

    struct site *site = site_of(live_objects, event);
    if (!site) {
        process_sink__count_loss(live_objects->decoding->emitter, LOSS_LIVE_TABLE_FULL, 1);
        return;
    }
    if (site->tracked++ == 0)
        live_objects->occupied_bytes += bytes_of(site);
    *survivor = (struct live_object){
        .site = site,
        .thread = event->thread,
        .id = ++last_id,
        .allocated_ns = event->time_ns,
        .size = wire->size,
        .weight = event->weight,
        .progress = wire->progress,
        .array_length = wire->array_length < 0 ? -1 : wire->array_length,
        .chance = possible(wire->chance),
        .skips_young = wire->skips_young,
        .rank = wire->rank,
        .level = live_objects->level,
    };
    dictionary_ref(survivor->thread);
    live_objects->count++;
}

static struct live_object *survivor_at(struct live_objects *live_objects, uint32_t slot)
{
    return slot < live_objects->slots.count && live_objects->slots.items[slot].site ? &live_objects->slots.items[slot]
                                                                                    : NULL;
}

void live_objects__on_freed(struct live_objects *live_objects, uint32_t slot, uint64_t time_ns)
{
    struct live_object *survivor = survivor_at(live_objects, slot);
    if (!survivor)
        return;
    survivor->site->dead_samples++;
    if (time_ns > survivor->allocated_ns)
        survivor->site->dead_lifetime_ns += time_ns - survivor->allocated_ns;
    drop(live_objects, survivor);
}

void live_objects__thin(struct live_objects *live_objects, struct wire_chance lowered)
{
    struct live_object *survivor = survivor_at(live_objects, lowered.slot);
    if (survivor && lowered.chance > 0)
        survivor->chance = possible(lowered.chance);
    else if (survivor)
        drop(live_objects, survivor);
}

void live_objects__set_path(struct live_objects *live_objects, uint32_t slot, const struct root_path *path)
{
    struct live_object *survivor = survivor_at(live_objects, slot);
    if (!survivor || survivor->path || path->length == 0 || live_objects->paths >= WIRE_MAX_PATHS ||
        live_objects->path_bytes > MAX_PATH_BYTES)
        return;
    struct reference *steps = mem_copy(path->steps, path->length * sizeof(*steps));
    for (size_t i = 0; i < path->length; i++)
        steps[i].object_id = i == 0 ? survivor->id : live_objects->path_ids | steps[i].object_id;
    survivor->path = mem_copy(path, sizeof(*path));
    survivor->path->steps = steps;
    each_name(survivor->path, dictionary_ref);
    live_objects->paths++;
    live_objects->path_bytes += name_bytes_of(path);
}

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

static uint64_t whole(double amount)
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
        .weight = whole(site->bytes),
        .site = { site->samples, whole(site->objects), site->dead_samples, site->dead_lifetime_ns,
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

static void tally(struct live_objects *live_objects)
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
    free_site(live_objects, site);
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
    if (live_objects->news)
        live_objects->reported_whole_heap = follows_whole_collection(live_objects);
    live_objects->reported_wholly_examined_pauses = live_objects->swept.wholly_examined_pauses;
    tally(live_objects);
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
    live_objects->news = false;
}

void live_objects__swept(struct live_objects *live_objects, const struct wire_swept *swept)
{
    live_objects->swept = *swept;
    live_objects->news = true;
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
    if (crowded || (live_objects->news && now_ns - live_objects->reported_ns >= REPORT_INTERVAL)) {
        if (live_objects->news)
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
    if (!live_objects->news && live_objects->swept.time_ns)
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
            .weight = whole(weight_of(live_objects, survivor)),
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
