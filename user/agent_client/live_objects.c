#include "agent_client/live_objects.h"

#include "agent_client/live_table.h"

#define SITE_OVERHEAD 128
#define MAX_NAME_BYTES (128 * MIB) // of the frames and classes that sites keep from being evicted
#define NAME_OVERHEAD 192
#define MAX_PATH_BYTES (64 * MIB) // of the names in all paths
#define MIN_CHANCE 0x1p-64F
#define PATH_OBJECT (1ULL << 62)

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

void live_objects__free_site(struct live_objects *live_objects, struct site *site)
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
        live_objects__free_site(live_objects, slot->value);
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
static float valid_chance(float chance)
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
        .chance = valid_chance(wire->chance),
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
        survivor->chance = valid_chance(lowered.chance);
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
