#include "report/leaks.h"

#include <string.h>
#include <sys/param.h>

#include "base/buffer.h"
#include "report/frame_names.h"
#include "report/trend.h"

#define MAX_POINTS 240

struct heap *leaks__heap(struct leaks *leaks, const struct process *process)
{
    uint64_t key = process__key(process);
    struct heap *heap = map__get(&leaks->by_process, key);
    if (!heap) {
        heap = mem_new(struct heap);
        map__put(&leaks->by_process, key, heap);
        array__push(&leaks->heaps, heap);
    }
    heap->process = process;
    return heap;
}

// The stack without what can change while the site stays the same: how its methods are compiled, and the name of its
// process.
static const struct stack *site_stack(struct leaks *leaks, const struct stack *stack)
{
    const struct stack *plain = map__get(&leaks->site_stacks, (uintptr_t)stack);
    if (plain)
        return plain;
    size_t depth = stack->depth - (stack->depth > 1 && frame__is_in(stack->frames[stack->depth - 1], LIBRARY_PROCESS));
    const struct frame **frames = (const struct frame **)mem_copy((const void *)stack->frames, depth * sizeof(*frames));
    for (size_t i = 0; i < depth; i++) {
        if (frame__is_java(frames[i]))
            frames[i] =
                dictionary__frame(leaks->dict, frames[i]->method, FRAME_COMPILED, frames[i]->line, frames[i]->bci);
    }
    map__put(&leaks->site_stacks, (uintptr_t)stack, plain = dictionary__stack(leaks->dict, frames, depth));
    free((void *)frames);
    return plain;
}

// Whether the JIT compiler can add this frame of the JDK to a stack, or take it away.
static bool depends_on_compilation(const struct frame *frame)
{
    static const char *const classes[] = {
        "java/lang/invoke/", "java/lang/reflect/", "jdk/internal/reflect/", "jdk/internal/misc/Unsafe",
        "java/util/Arrays",  "java/lang/Object",   "java/lang/String",      "java/lang/AbstractStringBuilder",
    };
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (strncmp(frame->method->type->name->text, classes[i], strlen(classes[i])) == 0)
            return true;
    return false;
}

// The part of a stack that identifies a site: the application's frames, by line. For a stack that has none, the JDK's
// frames that compilation does not change.
static const struct stack *calls_of(struct leaks *leaks, const struct stack *stack)
{
    const struct stack *calls = map__get(&leaks->site_calls, (uintptr_t)stack);
    if (calls || !stack->depth)
        return calls ? calls : stack;
    bool has_application = frame_is_of_application(stack->frames[stack_call_site(stack)]);
    ARRAY(const struct frame *) frames = { 0 };
    for (size_t i = 0; i < stack->depth; i++) {
        const struct frame *frame = stack->frames[i];
        if (has_application ? !frame_is_of_application(frame) : depends_on_compilation(frame))
            continue;
        array__push(&frames,
                    frame->line ? dictionary__frame(leaks->dict, frame->method, frame->kind, frame->line, 0) : frame);
    }
    calls = frames.count ? dictionary__stack(leaks->dict, frames.items, frames.count) : stack;
    map__put(&leaks->site_calls, (uintptr_t)stack, calls);
    array__free(&frames);
    return calls;
}

static struct leak_site *site_of(struct leaks *leaks, struct heap *heap, const struct stack *stack,
                                 const struct event *event)
{
    stack = site_stack(leaks, stack);
    const struct stack *calls = calls_of(leaks, stack);
    uint64_t key = (uint64_t)calls->entry.id << 32 | (event->type ? event->type->entry.id : 0);
    struct leak_site *site = map__get(&heap->sites, key);
    if (!site) {
        site = mem_new(struct leak_site);
        *site = (struct leak_site){ .heap = heap, .calls = calls, .stack = stack, .type = event->type };
        map__put(&heap->sites, key, site);
        array__push(&leaks->sites, site);
    }
    if (event->weight > site->stack_bytes) {
        site->stack = stack;
        site->stack_bytes = event->weight;
    }
    return site;
}

struct leak_site *leaks__site(struct leaks *leaks, const struct process *process, const struct stack *stack,
                              uint64_t weight)
{
    return site_of(leaks, leaks__heap(leaks, process), stack, &(struct event){ .weight = weight });
}

static void thin_history(struct leak_site *site)
{
    struct retained *points = site->history.items;
    for (size_t i = 0; i < MAX_POINTS / 2; i++)
        points[i] = points[2 * i];
    site->history.count = MAX_POINTS / 2;
    site->min_gap_ns = (points[MAX_POINTS / 2 - 1].time_ns - points[0].time_ns) / (MAX_POINTS / 2);
}

// Adds a point to a site's history. Points with the same time are parts of one site, and add up.
static void add_point(struct leak_site *site, struct retained point)
{
    struct heap *heap = site->heap;
    // A snapshot with no GC since the one before shows nothing new, and would pass for a pause in the growth.
    bool is_new_state = heap->was_collected || !heap->has_collections || !heap->has_site_events;
    if (!heap->snapshots || (point.time_ns > heap->last_ns && is_new_state)) {
        heap->was_collected = false;
        heap->first_ns = heap->snapshots++ ? heap->first_ns : point.time_ns;
        heap->last_ns = point.time_ns;
    }
    if (site->history.count == MAX_POINTS && point.time_ns > site->history.items[MAX_POINTS - 1].time_ns)
        thin_history(site);
    struct retained *last = site->history.count ? &site->history.items[site->history.count - 1] : NULL;
    if (last && point.time_ns == last->time_ns)
        *last = (struct retained){ point.time_ns, last->bytes + point.bytes, last->samples + point.samples };
    else if (last && point.time_ns < last->time_ns)
        return;
    else if (last && site->history.count > 1 && last->time_ns - last[-1].time_ns < site->min_gap_ns)
        *last = point;
    else
        array__push(&site->history, point);
}

// Other tools record no totals for sites, so their history is built from the objects of each snapshot.
static void end_snapshot(struct heap *heap)
{
    if (heap->has_site_events || !heap->survivors.count)
        return;
    array__each (survivor, &heap->survivors)
        add_point(survivor->site, (struct retained){ heap->snapshot_ns, survivor->bytes, 1 });
    map__each (slot, &heap->sites) {
        struct leak_site *site = slot->value;
        if (site->history.count && site->history.items[site->history.count - 1].samples)
            add_point(site, (struct retained){ .time_ns = heap->snapshot_ns });
    }
}

static const struct symbol *describe_path(struct dictionary *dict, const struct root_path *path)
{
    struct buffer text = { 0 };
    for (size_t i = 1; i < path->length; i++) {
        const struct reference *held = &path->steps[i - 1];
        buffer__printf(&text, "%s", i > 1 ? " <- " : "");
        if (held->skipped)
            buffer__printf(&text, "(%u more) <- ", held->skipped);
        const struct symbol *holder = type_name(dict, path->steps[i].type);
        if (held->field && strcmp(holder->text, "java.lang.Class") == 0 && i + 1 == path->length)
            buffer__printf(&text, "static field %s", held->field->text);
        else if (held->field)
            buffer__printf(&text, "%s.%s", holder->text, held->field->text);
        else if (held->array_length)
            buffer__printf(&text, "%s (%u of %u)", holder->text, held->array_index, held->array_length);
        else
            buffer__printf(&text, "%s", holder->text);
    }
    const struct symbol *root[] = { path->root_system, path->root_type, path->root_description };
    buffer__printf(&text, "%sroot", text.size ? " <- " : "");
    for (size_t i = 0, parts = 0; i < COUNT_OF(root); i++) {
        if (root[i] && root[i]->length)
            buffer__printf(&text, "%s%s", parts++ ? ", " : ": ", root[i]->text);
    }
    const struct symbol *symbol = dictionary__text(dict, buffer__text(&text));
    buffer__free(&text);
    return symbol;
}

// Starts a new snapshot if the object belongs to one. Returns false if the object belongs to an earlier snapshot.
static bool join_snapshot(struct heap *heap, const struct event *event, uint64_t chunk)
{
    // async-profiler's objects have no id, and each object of a snapshot has a time of its own.
    if (chunk == heap->snapshot_chunk && (!event->live.object_id || event->time_ns == heap->snapshot_ns))
        return true;
    if (event->time_ns <= heap->snapshot_ns)
        return false;
    end_snapshot(heap);
    heap->survivors.count = 0;
    heap->snapshot_ns = event->time_ns;
    heap->snapshot_chunk = chunk;
    return true;
}

static void add_survivor(struct leaks *leaks, struct heap *heap, const struct event *event, const struct stack *stack,
                         uint64_t chunk)
{
    if (!join_snapshot(heap, event, chunk))
        return;
    struct survivor survivor = {
        .site = site_of(leaks, heap, stack, event),
        .stack = stack,
        .thread = event->thread,
        .context = event->context,
        .bytes = event->weight,
        .age_ns = event->time_ns - MIN(event->live.allocated_ns, event->time_ns),
        .collections = event->live.collections,
    };
    // Only one path is shown for a site, and describing all would fill the dictionary with text.
    struct leak_site *site = survivor.site;
    if (event->live.path && (site->path_snapshot_ns != heap->snapshot_ns || survivor.age_ns / 2 > site->path_age_ns)) {
        site->path = describe_path(leaks->dict, event->live.path);
        site->path_snapshot_ns = heap->snapshot_ns;
        site->path_age_ns = survivor.age_ns;
    }
    array__push(&heap->survivors, survivor);
}

void leaks__add(struct leaks *leaks, const struct event *event, const struct stack *stack, uint64_t chunk)
{
    struct heap *heap = leaks__heap(leaks, event->process);
    if (event_kind_has(event->kind, KIND_LIVE_OBJECT)) {
        add_survivor(leaks, heap, event, stack, chunk);
        return;
    }
    struct leak_site *site = site_of(leaks, heap, stack, event);
    heap->has_site_events = true;
    add_point(site, (struct retained){ event->time_ns, event->weight, event->site.samples });
    if (event->site.whole_heap && site->history.count) {
        heap->whole_ns = heap->last_ns;
        site->after_whole = site->history.items[site->history.count - 1];
    }
    site->dead_samples += event->site.dead_samples;
    site->dead_lifetime_ns += event->site.dead_lifetime_ns;
}

void leaks__pass_over(struct leaks *leaks, const struct event *object, uint64_t chunk)
{
    struct heap *heap = map__get(&leaks->by_process, process__key(object->process));
    if (heap)
        join_snapshot(heap, object, chunk);
}

void leaks__add_collection(struct leaks *leaks, const struct process *process)
{
    struct heap *heap = leaks__heap(leaks, process);
    heap->has_collections = heap->was_collected = true;
}

void leaks__add_setting(struct leaks *leaks, const struct event *setting)
{
    if (setting->name && setting->process && strcmp(setting->name->text, SETTING_NO_PATH) == 0)
        leaks__heap(leaks, setting->process)->no_path = setting->setting.value;
}

static int by_suspicion(const void *one, const void *other)
{
    const struct leak_site *a = *(struct leak_site *const *)one, *b = *(struct leak_site *const *)other;
    bool a_rises = a->trend <= TREND_UNKNOWN, b_rises = b->trend <= TREND_UNKNOWN;
    if ((a_rises || b_rises) && a->trend != b->trend)
        return a->trend < b->trend ? -1 : 1;
    if (a_rises && a->bytes_per_second != b->bytes_per_second)
        return a->bytes_per_second < b->bytes_per_second ? 1 : -1;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? 1 : -1;
    return (a->samples < b->samples) - (a->samples > b->samples);
}

// A snapshot that finds no object leaves no event. So the objects of the previous snapshot are dropped if their site
// has since reported that it is empty.
static void drop_emptied_sites(struct heap *heap)
{
    size_t kept = 0;
    array__each (survivor, &heap->survivors) {
        const struct leak_site *site = survivor->site;
        const struct retained *last = site->history.count ? &site->history.items[site->history.count - 1] : NULL;
        if (!last || last->samples || last->time_ns <= heap->snapshot_ns)
            heap->survivors.items[kept++] = *survivor;
    }
    heap->survivors.count = kept;
}

void leaks__judge(struct leaks *leaks, bool of_whole_sites)
{
    array__each (heap, &leaks->heaps) {
        end_snapshot(*heap);
        drop_emptied_sites(*heap);
        array__each (survivor, &(*heap)->survivors) {
            struct leak_site *site = survivor->site;
            site->bytes += survivor->bytes;
            site->samples++;
            if ((*heap)->snapshot_ns - survivor->age_ns <=
                (*heap)->first_ns + ((*heap)->last_ns - (*heap)->first_ns) / 2)
                site->early_bytes += survivor->bytes;
            site->oldest_ns = MAX(site->oldest_ns, survivor->age_ns);
            site->collections = MAX(site->collections, survivor->collections);
        }
    }
    array__each (entry, &leaks->sites) {
        struct leak_site *site = *entry;
        // A recording that was killed, or a time range of one, may end before any snapshot of objects.
        if (site->history.count && site->heap->has_site_events && !site->heap->survivors.count) {
            site->bytes = site->history.items[site->history.count - 1].bytes;
            site->samples = site->history.items[site->history.count - 1].samples;
        }
        trend__judge(site);
        if (site->trend == TREND_GROWING && site->grows_in_warm_up &&
            site->heap->last_ns - site->heap->first_ns < LEAKS_WARM_UP)
            site->trend = TREND_UNSURE;
        if (!of_whole_sites)
            site->trend = TREND_TOO_SHORT;
    }
    if (leaks->sites.count)
        qsort((void *)leaks->sites.items, leaks->sites.count, sizeof(*leaks->sites.items), by_suspicion);
}

void leaks__free(struct leaks *leaks)
{
    array__each (site, &leaks->sites) {
        array__free(&(*site)->history);
        free(*site);
    }
    array__each (heap, &leaks->heaps) {
        array__free(&(*heap)->survivors);
        map__free(&(*heap)->sites);
        free(*heap);
    }
    array__free(&leaks->sites);
    array__free(&leaks->heaps);
    map__free(&leaks->by_process);
    map__free(&leaks->site_stacks);
    map__free(&leaks->site_calls);
    *leaks = (struct leaks){ .dict = leaks->dict };
}

static const struct frame *call_at(const struct leak_site *site, size_t depth)
{
    return depth < site->calls->depth ? site->calls->frames[depth] : NULL;
}

bool leaks__find_difference(const struct leaks *leaks, size_t index, struct site_difference *difference)
{
    const struct leak_site *site = leaks->sites.items[index];
    size_t most_shared = 0;
    for (size_t i = 0; i < index; i++) {
        const struct leak_site *other = leaks->sites.items[i];
        if (other->heap != site->heap || other->type != site->type)
            continue;
        size_t shared = 0;
        while (call_at(site, shared) && call_at(site, shared) == call_at(other, shared))
            shared++;
        if (shared > most_shared) {
            most_shared = shared;
            *difference = (struct site_difference){ i, call_at(site, shared), call_at(other, shared) };
        }
    }
    return most_shared > 0;
}

bool heap__may_have_garbage(const struct heap *heap)
{
    return !heap->whole_ns || heap->whole_ns != heap->last_ns;
}

const char *trend_name(enum trend trend)
{
    static const char *const names[] = { [TREND_GROWING] = "growing",
                                         [TREND_UNKNOWN] = "not yet known",
                                         [TREND_UNSURE] = "unclear",
                                         [TREND_TOO_SHORT] = "not judged",
                                         [TREND_STEADY] = "steady" };
    return names[trend];
}
