#include "hotspot/thread_containers.h"

#include <sys/param.h>

#include "hotspot/thread_list.h"

#define CONTAINERS "jdk/internal/vm/ThreadContainers"
#define FLOCK_CONTAINER "jdk/internal/misc/ThreadFlock$ThreadContainerImpl"
#define MAP "java/util/concurrent/ConcurrentHashMap"

#define MAX_CONTAINERS 32
#define MAX_SCOPE_DEPTH 4
#define MAX_CHAIN 64 // of the nodes in one bin, or of the scopes of one thread
// A large table is read in windows. Thread ids are their own hash codes, so neighbours are alike, and it takes many
// windows. A table never shrinks, so more of it is read if it turns out to be nearly empty.
#define WINDOWS 16
#define MIN_WINDOW_SLOTS 256
#define MAX_WINDOW_SLOTS 16384

struct sampling_context {
    struct java_heap *heap;
    unsigned short *random;
};

// Keeps at most `limit` of the objects from `first` on, each with a probability in proportion to its weight. This is
// systematic sampling: points at equal distances along the sum of the weights, from a random start.
static void thin(const struct sampling_context *context, picked_objects *objects, size_t first, size_t limit)
{
    if (objects->count - first <= limit)
        return;
    double total = 0;
    for (size_t i = first; i < objects->count; i++)
        total += objects->items[i].weight;
    double step = total / (double)limit, point = step * erand48(context->random), sum = 0;
    size_t kept = first;
    for (size_t i = first; i < objects->count; i++) {
        struct picked_object object = objects->items[i];
        sum += object.weight;
        for (object.weight = 0; point < sum; point += step)
            object.weight += step;
        if (object.weight > 0)
            objects->items[kept++] = object;
    }
    objects->count = kept;
}

// Adds the keys of one bin. While the map grows, a bin's nodes may have moved to two bins of the next table.
static void add_bin(struct java_heap *heap, uint64_t table, uint32_t index, double weight, picked_objects *keys)
{
    uint64_t nodes[2] = { java_heap__element(heap, table, index) };
    if (java_heap__is_instance(heap, nodes[0], MAP "$ForwardingNode")) {
        uint64_t next = java_heap__reference(heap, nodes[0], "nextTable");
        nodes[0] = java_heap__element(heap, next, index);
        nodes[1] = java_heap__element(heap, next, index + java_heap__length(heap, table));
    }
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        uint64_t node = nodes[i];
        if (java_heap__is_instance(heap, node, MAP "$TreeBin"))
            node = java_heap__reference(heap, node, "first");
        for (int length = 0; node && length < MAX_CHAIN; length++, node = java_heap__reference(heap, node, "next")) {
            uint64_t key = java_heap__reference(heap, node, "key");
            if (key)
                array__push(keys, (struct picked_object){ key, weight });
        }
    }
}

// Finds the bins that are in use, in the whole table or in one window from each sixteenth. Returns their weight.
static double find_bins(const struct sampling_context *context, uint64_t table, uint32_t window, element_indexes *bins)
{
    uint32_t length = java_heap__length(context->heap, table), stratum = length / WINDOWS;
    bins->count = 0;
    if (stratum <= window) {
        java_heap__find_elements(context->heap, table, 0, length, bins);
        return 1;
    }
    uint32_t windows_each = stratum / window;
    for (uint32_t i = 0; i < WINDOWS; i++)
        java_heap__find_elements(context->heap, table, i * stratum + nrand48(context->random) % windows_each * window,
                                 window, bins);
    return windows_each;
}

static int64_t map_size(struct java_heap *heap, uint64_t map)
{
    uint64_t size = java_heap__number(heap, map, "baseCount"), cells = java_heap__reference(heap, map, "counterCells");
    for (uint32_t i = 0; i < java_heap__length(heap, cells) && i < 1024; i++)
        size += java_heap__number(heap, java_heap__element(heap, cells, i), "value");
    return (int64_t)size;
}

// Adds a sample of the elements of a ConcurrentHashMap.newKeySet().
static void add_set(const struct sampling_context *context, uint64_t set, double weight, size_t limit,
                    picked_objects *keys)
{
    struct java_heap *heap = context->heap;
    uint64_t map = java_heap__reference(heap, set, "map"), table = java_heap__reference(heap, map, "table");
    uint32_t length = java_heap__length(heap, table), window = MIN_WINDOW_SLOTS;
    double size = length > WINDOWS * window ? (double)map_size(heap, map) : length;
    while (window < MAX_WINDOW_SLOTS && size > 0 && size * WINDOWS * window < 4.0 * (double)limit * length)
        window *= 2;

    element_indexes bins = { 0 };
    weight *= find_bins(context, table, window, &bins);
    // One bin at random from each of `limit` equal parts: fixed steps could fall in with a pattern in the threads.
    size_t parts = MIN(bins.count, limit);
    for (size_t i = 0; i < parts; i++) {
        size_t from = i * bins.count / parts, count = (i + 1) * bins.count / parts - from;
        add_bin(heap, table, bins.items[from + nrand48(context->random) % count], weight * (double)count, keys);
    }
    array__free(&bins);
}

static uint64_t set_of(struct java_heap *heap, uint64_t container)
{
    if (java_heap__is_instance(heap, container, FLOCK_CONTAINER))
        return java_heap__reference(heap, java_heap__reference(heap, container, "flock"), "threads");
    if (java_heap__is_instance(heap, container, "java/util/concurrent/ThreadPerTaskExecutor"))
        return java_heap__reference(heap, container, "threads");
    if (java_heap__is_instance(heap, container, "jdk/internal/vm/SharedThreadContainer"))
        return java_heap__reference(heap, container, "virtualThreads");
    return 0;
}

// Replaces a sample of sets with a sample of their threads.
static void add_sets(const struct sampling_context *context, picked_objects *sets, size_t limit,
                     picked_objects *threads)
{
    thin(context, sets, 0, MAX_CONTAINERS);
    size_t each = MIN(limit, 4 * limit / MAX(sets->count, 1) + 1);
    array__each (set, sets)
        add_set(context, set->object, set->weight, each, threads);
    sets->count = 0;
}

// A StructuredTaskScope is registered nowhere, and is found through the thread that opened it.
static void add_scopes(struct java_heap *heap, struct picked_object owner, picked_objects *sets)
{
    uint64_t scope = java_heap__reference(heap, owner.object, "headStackableScopes");
    for (int i = 0; scope && i < MAX_CHAIN; i++, scope = java_heap__reference(heap, scope, "previous")) {
        if (java_heap__is_instance(heap, scope, FLOCK_CONTAINER) && !java_heap__reference(heap, scope, "key"))
            array__push(sets, (struct picked_object){ set_of(heap, scope), owner.weight });
    }
}

static void add_scopes_of_platform_threads(const struct sampling_context *context, size_t limit, picked_objects *sets)
{
    thread_addresses addresses = { 0 };
    picked_objects owners = { 0 };
    thread_list__addresses(context->heap, &addresses);
    array__each (address, &addresses)
        array__push(&owners, (struct picked_object){ *address, 1 });
    thin(context, &owners, 0, limit);
    array__each (owner, &owners) {
        struct listed_thread thread;
        if (thread_list__at(context->heap, owner->object, &thread))
            add_scopes(context->heap, (struct picked_object){ thread.object, owner->weight }, sets);
    }
    array__free(&addresses);
    array__free(&owners);
}

// A virtual thread's hash code is its id, so only one bin of a set can have it.
static uint64_t find_in_set(struct java_heap *heap, uint64_t set, uint64_t java_id)
{
    uint64_t table = java_heap__reference(heap, java_heap__reference(heap, set, "map"), "table"), found = 0;
    uint32_t length = java_heap__length(heap, table), hash = (uint32_t)java_id ^ (uint32_t)java_id >> 16;
    picked_objects keys = { 0 };
    if (length)
        add_bin(heap, table, hash & (length - 1), 1, &keys);
    array__each (key, &keys)
        found = (uint64_t)java_heap__number(heap, key->object, "tid") == java_id ? key->object : found;
    array__free(&keys);
    return found;
}

uint64_t thread_containers_find(struct java_heap *heap, uint64_t java_id)
{
    const struct java_class *root = java_heap__boot_class(heap, CONTAINERS "$RootContainer$TrackingRootContainer");
    uint64_t found = find_in_set(heap, java_heap__static_reference(heap, root, "VTHREADS"), java_id);
    if (found)
        return found;
    struct sampling_context context = { heap, (unsigned short[3]){ 0 } };
    picked_objects references = { 0 };
    add_set(&context, java_heap__static_reference(heap, java_heap__boot_class(heap, CONTAINERS), "CONTAINER_REGISTRY"),
            1, MAX_CONTAINERS, &references);
    for (size_t i = 0; i < references.count && !found; i++)
        found = find_in_set(heap, set_of(heap, java_heap__reference(heap, references.items[i].object, "referent")),
                            java_id);
    array__free(&references);
    return found;
}

bool thread_containers_track_all(struct java_heap *heap)
{
    return !java_heap__boot_class(heap, CONTAINERS "$RootContainer$CountingRootContainer") ||
           java_heap__static_number(heap, java_heap__boot_class(heap, CONTAINERS), "TRACK_ALL_THREADS");
}

void thread_containers_sample(struct java_heap *heap, size_t limit, unsigned short random[3], picked_objects *threads)
{
    struct sampling_context context = { .heap = heap };
    context.random = random;
    picked_objects sets = { 0 }, references = { 0 };
    threads->count = 0;
    const struct java_class *root = java_heap__boot_class(heap, CONTAINERS "$RootContainer$TrackingRootContainer");
    add_set(&context, java_heap__static_reference(heap, root, "VTHREADS"), 1, limit, threads);

    uint64_t registry =
        java_heap__static_reference(heap, java_heap__boot_class(heap, CONTAINERS), "CONTAINER_REGISTRY");
    add_set(&context, registry, 1, (size_t)2 * MAX_CONTAINERS, &references);
    array__each (reference, &references) {
        uint64_t set = set_of(heap, java_heap__reference(heap, reference->object, "referent"));
        if (set)
            array__push(&sets, (struct picked_object){ set, reference->weight });
    }
    bool has_scopes = java_heap__boot_class(heap, FLOCK_CONTAINER);
    if (has_scopes)
        add_scopes_of_platform_threads(&context, limit, &sets);
    add_sets(&context, &sets, limit, threads);
    thin(&context, threads, 0, limit);

    for (size_t depth = 0, first = 0; has_scopes && depth < MAX_SCOPE_DEPTH && first < threads->count; depth++) {
        for (; first < threads->count; first++) {
            if (java_heap__is_instance(heap, threads->items[first].object, "java/lang/VirtualThread"))
                add_scopes(heap, threads->items[first], &sets);
        }
        add_sets(&context, &sets, limit, threads);
        thin(&context, threads, first, limit);
    }
    array__free(&sets);
    array__free(&references);
}
