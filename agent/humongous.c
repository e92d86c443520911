// A humongous array begins at the start of a region. G1 frees regions only in pauses, so an array lives for as long
// as each pause leaves its region marked as the start of a humongous object. From JDK 21, the last full collection
// before an OutOfMemoryError moves such arrays, and they are then found again by the identity hash in their headers.
//
// The heap is only read, and only in a region that is in use.
#include "agent/humongous.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "agent/hotspot.h"
#include "agent/ring_writer.h"

#define LOCK_BITS 3 // of a header
#define UNLOCKED 1

struct humongous {
    LIST_ENTRY(humongous) link;
    uint64_t address, size;
    jint hash;
    enum { NOT_YET_FOLLOWED, ALIVE, DEAD } state;
};

LIST_HEAD(array_list, humongous);

static struct array_list alive;

static struct {
    uint64_t region_bytes;
    const char *const *regions; // NULL if any of the following is unknown
    uint64_t region_count, heap_start;
    int64_t tag_offset, humongous_tag;
    int64_t hash_shift, hash_mask;
} g1;

static void find_regions(void)
{
    const char *const *heap = hotspot__address("Universe", "_collectedHeap");
    int64_t manager = hotspot__offset("G1CollectedHeap", "_hrm");
    int64_t table = hotspot__offset("HeapRegionManager G1HeapRegionManager", "_regions");
    int64_t base = hotspot__offset("G1HeapRegionTable", "_base");
    int64_t length = hotspot__offset("G1HeapRegionTable", "_length");
    int64_t bias = hotspot__offset("G1HeapRegionTable", "_bias");
    int64_t type = hotspot__offset("HeapRegion G1HeapRegion", "_type");
    int64_t tag = hotspot__offset("HeapRegionType G1HeapRegionType", "_tag");
    g1.humongous_tag = hotspot__constant("HeapRegionType::StartsHumongousTag G1HeapRegionType::StartsHumongousTag");
    g1.hash_shift = hotspot__constant("markOopDesc::hash_shift markWord::hash_shift");
    g1.hash_mask = hotspot__constant("markOopDesc::hash_mask markWord::hash_mask");
    if (!heap || (manager | table | base | length | bias | type | tag) < 0 ||
        (g1.humongous_tag | g1.hash_shift | g1.hash_mask) < 0)
        return;

    const char *at = *heap + manager;
    if (hotspot__is_pointer("G1CollectedHeap", "_hrm")) // JDK 12 to 15
        at = *(const char *const *)at;
    at += table;
    g1.regions = *(const char *const *const *)(at + base);
    g1.region_count = *(const uint64_t *)(at + length);
    g1.heap_start = *(const uint64_t *)(at + bias) * g1.region_bytes;
    g1.tag_offset = type + tag;
}

void humongous__start(void)
{
    const uint64_t *region_bytes = hotspot__address("HeapRegion G1HeapRegion", "GrainBytes");
    if (g1.region_bytes || !region_bytes || !*region_bytes)
        return;
    g1.region_bytes = *region_bytes;
    find_regions();
}

uint64_t humongous__threshold(void)
{
    return g1.region_bytes ? g1.region_bytes / 2 + 1 : 0;
}

static uint64_t region_of(uint64_t address)
{
    return (address - g1.heap_start) / g1.region_bytes;
}

struct humongous *humongous__new(jobject array, uint64_t size)
{
    if (!g1.regions)
        return NULL;
    // In HotSpot, a local reference points to a word that holds the object's address.
    struct humongous found = { .address = *(const volatile uint64_t *)array, .size = size };
    if (found.address % g1.region_bytes || region_of(found.address) >= g1.region_count ||
        !JVMTI(GetObjectHashCode, array, &found.hash))
        return NULL;
    struct humongous *copy = malloc(sizeof(*copy));
    if (copy)
        *copy = found;
    return copy;
}

void humongous__follow(struct humongous *array)
{
    array->state = ALIVE;
    LIST_INSERT_HEAD(&alive, array, link);
}

void humongous__free(struct humongous *array)
{
    if (array && array->state == ALIVE)
        LIST_REMOVE(array, link);
    free(array);
}

bool humongous__is_dead(const struct humongous *array)
{
    return array->state == DEAD;
}

uint64_t humongous__size(const struct humongous *array)
{
    return array->size;
}

jint humongous__hash(const struct humongous *array)
{
    return array->hash;
}

// NULL if no humongous object starts at this region.
static const uint64_t *header_in(uint64_t region)
{
    const char *entry = g1.regions[region];
    bool starts = entry && *(const int32_t *)(entry + g1.tag_offset) == g1.humongous_tag;
    return starts ? (const uint64_t *)(g1.heap_start + region * g1.region_bytes) : NULL;
}

static jint hash_in(uint64_t header)
{
    return (jint)(header >> g1.hash_shift & g1.hash_mask);
}

// While an object is locked, its header can have something else in place of the hash.
static bool is_in_place(const struct humongous *array)
{
    const uint64_t *header = header_in(region_of(array->address));
    return header && (hash_in(*header) == array->hash || (*header & LOCK_BITS) != UNLOCKED);
}

static void find_moved(struct array_list *missing)
{
    for (uint64_t region = 0; region < g1.region_count && !LIST_EMPTY(missing); region++) {
        const uint64_t *header = header_in(region);
        struct humongous *array = header && hash_in(*header) ? LIST_FIRST(missing) : NULL;
        while (array && array->hash != hash_in(*header))
            array = LIST_NEXT(array, link);
        if (array) {
            array->address = (uintptr_t)header;
            LIST_REMOVE(array, link);
            LIST_INSERT_HEAD(&alive, array, link);
        }
    }
}

void humongous__check(void)
{
    if (!g1.regions)
        return;
    struct array_list missing = { 0 };
    ring_writer__lock();
    for (struct humongous *array = LIST_FIRST(&alive), *next; array; array = next) {
        next = LIST_NEXT(array, link);
        if (!is_in_place(array)) {
            LIST_REMOVE(array, link);
            LIST_INSERT_HEAD(&missing, array, link);
        }
    }
    find_moved(&missing);
    for (struct humongous *array = LIST_FIRST(&missing); array; array = LIST_NEXT(array, link))
        array->state = DEAD;
    ring_writer__unlock();
}
