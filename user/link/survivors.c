#include "link/survivors.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/map.h"

#define SITE_BYTES_BUDGET (32 * MIB) // beyond it the agent is asked to thin; at twice that, new sites are refused
#define SITE_OVERHEAD 128
#define NAME_BYTES_MOST (128 * MIB) // of the frames and classes that sites keep from being evicted
#define NAME_OVERHEAD 192
#define LEADING_SITES 256 // are reported after collections; the others' deaths at the end of the chunk
#define REPORT_INTERVAL SECOND
#define MAX_PATH_BYTES (64 * MIB) // of the names in all paths
#define MIN_CHANCE 0x1p-64F
#define PATH_OBJECT (1ULL << 62)

// Where objects of one class are allocated.
struct site {
    const struct stack *stack; // held
    const struct type *type;   // held
    uint32_t tracked;
    uint64_t dead_samples, dead_lifetime_ns; // not yet reported
    double reported_bytes;                   // readers take this for true until the next report
    // As of the last tally.
    uint64_t samples;
    double bytes, objects;
};

struct survivor {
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

struct survivors {
    const struct peer *peer;
    ARRAY(struct survivor) slots;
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

// Readers tell objects apart by id, across all the processes of a recording. Only the profile's thread comes here.
static uint64_t last_id;

struct survivors *survivors__new(const struct peer *peer)
{
    struct survivors *survivors = mem_new(struct survivors);
    survivors->peer = peer;
    survivors->path_ids = PATH_OBJECT | (++last_id << 32 & (PATH_OBJECT - 1));
    return survivors;
}

static size_t bytes_of(const struct site *site)
{
    return SITE_OVERHEAD + site->stack->depth * sizeof(site->stack->frames[0]);
}

static void count_name(struct survivors *survivors, const void *name, size_t bytes, int change)
{
    uint64_t before = map__number(&survivors->name_uses, (uintptr_t)name), after = before + change;
    if (after)
        map__put_number(&survivors->name_uses, (uintptr_t)name, after);
    else
        map__remove(&survivors->name_uses, (uintptr_t)name);
    if (!before || !after)
        survivors->name_bytes += change * (NAME_OVERHEAD + bytes);
}

// Honest stacks share most of their frames. An impostor's can each have thousands of long names of their own.
static void count_names(struct survivors *survivors, const struct site *site, int change)
{
    count_name(survivors, site->type, site->type->name->length, change);
    for (size_t i = 0; i < site->stack->depth; i++) {
        const struct method *method = site->stack->frames[i]->method;
        count_name(survivors, site->stack->frames[i],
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

static void drop(struct survivors *survivors, struct survivor *survivor)
{
    if (!survivor->site)
        return;
    if (--survivor->site->tracked == 0)
        survivors->occupied_bytes -= bytes_of(survivor->site);
    if (survivor->path) {
        survivors->path_bytes -= name_bytes_of(survivor->path);
        each_name(survivor->path, profile_release);
        free((void *)survivor->path->steps);
        free(survivor->path);
        survivors->paths--;
    }
    profile_release(survivor->thread);
    *survivor = (struct survivor){ 0 };
    survivors->count--;
}

static void free_site(struct survivors *survivors, struct site *site)
{
    survivors->site_bytes -= bytes_of(site);
    count_names(survivors, site, -1);
    profile_release(site->stack);
    profile_release(site->type);
    free(site);
}

void survivors__free(struct survivors *survivors)
{
    if (!survivors)
        return;
    array__each (survivor, &survivors->slots)
        drop(survivors, survivor);
    map__each (slot, &survivors->sites)
        free_site(survivors, slot->value);
    array__free(&survivors->slots);
    map__free(&survivors->sites);
    map__free(&survivors->name_uses);
    free(survivors);
}

static void set_level(struct survivors *survivors, uint8_t level)
{
    if (level > survivors->level) {
        array__each (survivor, &survivors->slots) {
            if (survivor->rank < level)
                drop(survivors, survivor);
            else if (survivor->level < level)
                survivor->level = level;
        }
    }
    survivors->level = level;
}

static struct site *site_of(struct survivors *survivors, const struct event *event)
{
    uint64_t key = (uint64_t)event->stack->entry.id << 32 | event->type->entry.id;
    struct site *site = map__get(&survivors->sites, key);
    if (site || survivors->site_bytes > 2 * SITE_BYTES_BUDGET || survivors->name_bytes > NAME_BYTES_MOST)
        return site;
    site = mem_new(struct site);
    *site = (struct site){ .stack = event->stack, .type = event->type };
    profile_hold(site->stack);
    profile_hold(site->type);
    survivors->site_bytes += bytes_of(site);
    count_names(survivors, site, 1);
    map__put(&survivors->sites, key, site);
    return site;
}

// Also for what is not a number.
static float possible(float chance)
{
    return chance >= MIN_CHANCE && chance <= 1 ? chance : 1;
}

static void note_chance(struct survivors *survivors, float chance)
{
    if (chance == 1 || survivors->is_partial)
        return;
    survivors->is_partial = true;
    feed__open_gap(survivors->peer->feed, "live objects", "live",
                   "this JVM's young collections keep whatever is tracked, so live objects leave out those that have "
                   "references, and large ones from sites that make mostly garbage; a leak shows by its arrays of "
                   "primitives, strings and boxes, and --live-roots names what holds them");
}

void survivors__add(struct survivors *survivors, const struct event *event, const struct wire_allocation *wire)
{
    set_level(survivors, wire->level < WIRE_LEVEL_MOST ? wire->level : WIRE_LEVEL_MOST);
    note_chance(survivors, wire->chance);
    if (wire->slot >= survivors->peer->request.live_objects || wire->slot >= WIRE_OBJECTS_MOST)
        return;
    while (survivors->slots.count <= wire->slot)
        array__push(&survivors->slots, (struct survivor){ 0 });
    struct survivor *survivor = &survivors->slots.items[wire->slot];
    drop(survivors, survivor);

    struct site *site = site_of(survivors, event);
    if (!site) {
        feed__lose(survivors->peer->feed, "objects not tracked: too many different stacks at once", 1);
        return;
    }
    if (site->tracked++ == 0)
        survivors->occupied_bytes += bytes_of(site);
    *survivor = (struct survivor){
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
        .level = survivors->level,
    };
    profile_hold(survivor->thread);
    survivors->count++;
}

static struct survivor *survivor_at(struct survivors *survivors, uint32_t slot)
{
    return slot < survivors->slots.count && survivors->slots.items[slot].site ? &survivors->slots.items[slot] : NULL;
}

void survivors__bury(struct survivors *survivors, uint32_t slot, uint64_t time_ns)
{
    struct survivor *survivor = survivor_at(survivors, slot);
    if (!survivor)
        return;
    survivor->site->dead_samples++;
    if (time_ns > survivor->allocated_ns)
        survivor->site->dead_lifetime_ns += time_ns - survivor->allocated_ns;
    drop(survivors, survivor);
}

void survivors__thin(struct survivors *survivors, struct wire_chance lowered)
{
    struct survivor *survivor = survivor_at(survivors, lowered.slot);
    if (survivor && lowered.chance > 0)
        survivor->chance = possible(lowered.chance);
    else if (survivor)
        drop(survivors, survivor);
}

void survivors__set_path(struct survivors *survivors, uint32_t slot, const struct root_path *path)
{
    struct survivor *survivor = survivor_at(survivors, slot);
    if (!survivor || survivor->path || path->length == 0 || survivors->paths >= WIRE_MAX_PATHS ||
        survivors->path_bytes > MAX_PATH_BYTES)
        return;
    struct reference *steps = mem_copy(path->steps, path->length * sizeof(*steps));
    for (size_t i = 0; i < path->length; i++)
        steps[i].object_id = i == 0 ? survivor->id : survivors->path_ids | steps[i].object_id;
    survivor->path = mem_copy(path, sizeof(*path));
    survivor->path->steps = steps;
    each_name(survivor->path, profile_hold);
    survivors->paths++;
    survivors->path_bytes += name_bytes_of(path);
}

// 0 for an empty slot, and for an object that no collection has looked at.
static uint32_t collections_survived(const struct survivors *survivors, const struct survivor *survivor)
{
    const struct wire_swept *swept = &survivors->swept;
    uint32_t examined_pauses = survivor->skips_young ? swept->wholly_examined_pauses : swept->examined_pauses;
    if (!survivor->site || survivor->progress.pauses >= examined_pauses)
        return 0;
    // The agent learns of a collection a moment after its end, so the count can be one ahead of the pauses.
    uint32_t collections = swept->progress.collections - survivor->progress.collections;
    uint32_t pauses = swept->progress.pauses - survivor->progress.pauses;
    uint32_t survived = collections < pauses ? collections : pauses;
    return survived > 0 ? survived : 1;
}

static double weight_of(const struct survivors *survivors, const struct survivor *survivor)
{
    return floor(ldexp((double)survivor->weight / survivor->chance, survivor->level) * survivors->scale);
}

static uint64_t whole(double amount)
{
    return amount < 0x1p62 ? (uint64_t)llround(amount) : 1ULL << 62;
}

static void emit_site(const struct survivors *survivors, struct site *site, uint64_t time_ns)
{
    struct event event = {
        .kind = EVENT_LIVE_SITE,
        .time_ns = time_ns,
        .stack = site->stack,
        .type = site->type,
        .weight = whole(site->bytes),
        .site = { site->samples, whole(site->objects), site->dead_samples, site->dead_lifetime_ns,
                  survivors->reported_whole_heap },
    };
    feed__emit(survivors->peer->feed, &event);
    site->dead_samples = site->dead_lifetime_ns = 0;
    site->reported_bytes = site->bytes;
}

// An estimate from samples can be above the heap in use, which the truth cannot.
static void fit_into_heap(struct survivors *survivors)
{
    double total = 0, heap_used = (double)survivors->swept.heap_used;
    survivors->scale = 1;
    array__each (survivor, &survivors->slots)
        total += collections_survived(survivors, survivor) ? weight_of(survivors, survivor) : 0;
    if (heap_used > 0 && total > heap_used)
        survivors->scale = heap_used / total;
}

static void tally(struct survivors *survivors)
{
    fit_into_heap(survivors);
    map__each (slot, &survivors->sites) {
        struct site *site = slot->value;
        site->samples = 0;
        site->bytes = site->objects = 0;
    }
    array__each (survivor, &survivors->slots) {
        if (collections_survived(survivors, survivor) == 0)
            continue;
        survivor->site->samples++;
        survivor->site->bytes += weight_of(survivors, survivor);
        survivor->site->objects += weight_of(survivors, survivor) / (double)survivor->size;
    }
}

static int most_retained_first(const void *left, const void *right)
{
    double a = (*(struct site *const *)left)->bytes, b = (*(struct site *const *)right)->bytes;
    return (a < b) - (a > b);
}

static bool is_needed(const struct map_slot *slot, void *survivors)
{
    struct site *site = slot->value;
    if (site->tracked > 0 || site->dead_samples > 0 || site->reported_bytes > 0)
        return true;
    free_site(survivors, site);
    return false;
}

static bool follows_whole_collection(const struct survivors *survivors)
{
    uint32_t wholly = survivors->swept.wholly_examined_pauses;
    return wholly != survivors->reported_wholly_examined_pauses ||
           (wholly > 0 && wholly == survivors->swept.examined_pauses);
}

// All under the time of the sweep, as one look at the heap.
static void report_sites(struct survivors *survivors, bool with_all_deaths)
{
    ARRAY(struct site *) sites = { 0 };
    if (survivors->news)
        survivors->reported_whole_heap = follows_whole_collection(survivors);
    survivors->reported_wholly_examined_pauses = survivors->swept.wholly_examined_pauses;
    tally(survivors);
    map__each (slot, &survivors->sites) {
        struct site *site = slot->value;
        if (site->samples > 0 || site->reported_bytes > 0 || (with_all_deaths && site->dead_samples > 0))
            array__push(&sites, site);
    }
    if (sites.count > 0)
        qsort((void *)sites.items, sites.count, sizeof(sites.items[0]), most_retained_first);
    uint64_t time_ns = survivors->swept.time_ns ? survivors->swept.time_ns : clock_now_ns();
    for (size_t i = 0; i < sites.count; i++) {
        struct site *site = sites.items[i];
        if (i < LEADING_SITES || site->bytes < site->reported_bytes || (with_all_deaths && site->dead_samples > 0))
            emit_site(survivors, site, time_ns);
    }
    array__free(&sites);
    map__filter(&survivors->sites, is_needed, survivors);
    survivors->news = false;
}

void survivors__swept(struct survivors *survivors, const struct wire_swept *swept)
{
    survivors->swept = *swept;
    survivors->news = true;
    // Before young collections add garbage to the old generation again.
    if (!survivors->reported_whole_heap && follows_whole_collection(survivors))
        report_sites(survivors, false);
}

uint32_t survivors__tick(struct survivors *survivors, uint64_t now_ns)
{
    if (survivors->occupied_bytes > SITE_BYTES_BUDGET && (!survivors->limit || survivors->count <= survivors->limit))
        survivors->limit = survivors->count / 2 + 1;

    bool crowded = survivors->site_bytes - survivors->occupied_bytes > SITE_BYTES_BUDGET / 2;
    if (crowded || (survivors->news && now_ns - survivors->reported_ns >= REPORT_INTERVAL)) {
        if (survivors->news)
            report_sites(survivors, crowded);
        else
            map__filter(&survivors->sites, is_needed, survivors);
        survivors->reported_ns = now_ns;
        if (survivors->occupied_bytes < SITE_BYTES_BUDGET / 4)
            survivors->limit = survivors->limit < WIRE_OBJECTS_MOST ? survivors->limit * 2 : 0;
    }
    return survivors->limit;
}

void survivors__emit(struct survivors *survivors, uint64_t now_ns, uint64_t heap_used, bool last)
{
    // A look of its own, which repeats the latest if there has been no collection since.
    if (!survivors->news && survivors->swept.time_ns)
        survivors->swept.time_ns = now_ns;
    if (heap_used && (!survivors->swept.heap_used || heap_used < survivors->swept.heap_used))
        survivors->swept.heap_used = heap_used;
    report_sites(survivors, true);

    array__each (survivor, &survivors->slots) {
        uint32_t collections = collections_survived(survivors, survivor);
        if (collections == 0)
            continue;
        struct event event = {
            .kind = EVENT_LIVE,
            .time_ns = now_ns,
            .thread = survivor->thread,
            .stack = survivor->site->stack,
            .type = survivor->site->type,
            .weight = whole(weight_of(survivors, survivor)),
            .live = { .object_id = survivor->id,
                      .allocated_ns = survivor->allocated_ns,
                      .size = survivor->size,
                      .heap_used = heap_used,
                      .collections = collections,
                      .array_length = survivor->array_length,
                      .last = last,
                      .path = survivor->path },
        };
        feed__emit(survivors->peer->feed, &event);
    }
}

struct survivor_census survivors__census(const struct survivors *survivors)
{
    struct survivor_census census = { .tracked = survivors->count };
    census.heap_collected = survivors->swept.wholly_examined_pauses > 0;
    array__each (survivor, &survivors->slots)
        census.examined += collections_survived(survivors, survivor) > 0;
    return census;
}
