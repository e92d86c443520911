// An object with references is not tracked at all. Nothing bounds what it keeps alive: one node that has left a queue
// can hold every node after it.
//
// The others cost their size, and are thinned by threshold sampling, stratified by site. An object is tracked with the
// chance threshold / load, where the load is what its site has allocated, and then weighs 1 / chance times as much.
// So each site gets the same part of the budget, and a slow leak is not crowded out by a site that makes much garbage.
#include "agent/retention.h"

#include <string.h>
#include <sys/param.h>

#include "agent/fields.h"
#include "agent/hash.h"
#include "agent/hotspot.h"
#include "agent/humongous.h"
#include "agent/ring_writer.h"
#include "base/clock.h"

#define STRATA 4096 // sites that share one are thinned together
#define KNOWN_CLASSES 1024
#define MIN_BUDGET (1 << 20)
#define HALF_LIFE (300 * SECOND) // of what a site has allocated
// ZGC keeps objects of each age in pages of their own, so a few objects can hold this many pages.
#define PINNED_PAGES 12
#define SMALL_PAGE (2 << 20)
#define MAX_SMALL_OBJECT (SMALL_PAGE / 8)
#define MAX_MEDIUM_PAGE (32 << 20)
#define MEDIUM_PAGES_IN_HEAP 32
#define ALLOCATED_PER_LEAKED 32
#define MAX_EXCESS 1000
#define PAUSES_PER_CYCLE 3
#define MAX_PAUSES_PER_SPAN 48
#define GOLDEN_RATIO 0x9e3779b9U // its multiples are spread evenly, and so is every n-th of them
// A float's exponent and the first three bits of its fraction are a logarithm with eight steps to each doubling.
#define BUCKET_SHIFT 20
#define BUCKETS (1 << (31 - BUCKET_SHIFT))

struct stratum {
    float allocated;
    float excess, excess_before; // see compare_with_heap; in this span of pauses and the one before
    uint32_t draw;
};

struct pool {
    float held, threshold;
    struct stratum strata[STRATA];
    float held_by_priority[BUCKETS];
};

static const float share_of_heap[POOL_COUNT] = { [POOL_SMALL] = 1.0F / 16, [POOL_LARGE] = 1.0F / 8 };

static bool charges_all;
static struct pool pools[POOL_COUNT];
static uint64_t seed;
static _Atomic float heap_after_collections;
static _Atomic bool has_charged;
static _Atomic bool is_count_due;
// The hash of a class's name, with the lowest bit set if its objects have references.
static _Atomic uint32_t known_classes[KNOWN_CLASSES];

// Only the agent's thread uses this state.
static struct observations {
    uint64_t lowest, lowest_before; // use of the heap, in this span of pauses and in the one before
    uint64_t lowest_ever;           // of a whole span, after the first
    uint32_t span_start, counted_pauses;
    uint64_t decay_ns;
    float page_bytes[POOL_COUNT];
} seen;

void retention__start(bool young_collections_keep_all)
{
    if (atomic_exchange(&has_charged, false))
        memset(pools, 0, sizeof(pools));
    seed = clock_now_ns();
    charges_all = young_collections_keep_all;
    seen = (struct observations){ UINT64_MAX, UINT64_MAX, UINT64_MAX, .decay_ns = seed + HALF_LIFE };
    const uint64_t *max_heap = hotspot__flag("MaxHeapSize");
    seen.page_bytes[POOL_SMALL] = SMALL_PAGE;
    seen.page_bytes[POOL_LARGE] = (float)MIN(max_heap ? *max_heap / MEDIUM_PAGES_IN_HEAP : UINT64_MAX, MAX_MEDIUM_PAGE);
}

// A site that has allocated more than the heap holds makes garbage, and tracking that would only pin pages. But once
// the heap has grown by more than pinned pages explain, a small part of such a site's objects may be the cause.
static void compare_with_heap(float used, bool begins_span)
{
    float growth = heap_after_collections - (float)seen.lowest_ever;
    bool decays = clock_now_ns() >= seen.decay_ns;
    if (decays)
        seen.decay_ns = clock_now_ns() + HALF_LIFE;
    ring_writer__lock();
    for (enum retention_pool pool = POOL_NONE + 1; pool < POOL_COUNT; pool++) {
        float plausible = used + ALLOCATED_PER_LEAKED * MAX(0, growth - PINNED_PAGES * seen.page_bytes[pool]);
        for (struct stratum *stratum = pools[pool].strata; stratum < pools[pool].strata + STRATA; stratum++) {
            if (decays && stratum->allocated > MIN_BUDGET)
                stratum->allocated /= 2;
            if (begins_span)
                stratum->excess_before = stratum->excess;
            stratum->excess = stratum->allocated / (plausible + 1);
        }
    }
    ring_writer__unlock();
}

// The application allocates while a concurrent cycle runs, so the heap's use at the end of one says little about the
// live set. The lowest use over a span of several cycles does.
void retention__observe(uint64_t heap_used, uint32_t pauses)
{
    bool begins_span = pauses - seen.span_start >= MIN(PAUSES_PER_CYCLE + pauses / 8, MAX_PAUSES_PER_SPAN);
    if (begins_span) {
        seen.lowest_ever = seen.span_start > 0 ? MIN(seen.lowest_ever, seen.lowest) : UINT64_MAX;
        seen.lowest_before = seen.lowest;
        seen.span_start = pauses;
    }
    // Until the first cycle has ended, all that is in use may be alive.
    if (begins_span || heap_used < seen.lowest || seen.span_start == 0) {
        seen.lowest = heap_used;
        heap_after_collections = (float)MIN(seen.lowest, seen.lowest_before);
        if (has_charged)
            compare_with_heap((float)heap_used, begins_span);
    }
    if (pauses != seen.counted_pauses)
        is_count_due = true;
    seen.counted_pauses = pauses;
}

static float budget_of(enum retention_pool pool)
{
    float budget = heap_after_collections * share_of_heap[pool];
    return MAX(budget, MIN_BUDGET);
}

static bool has_references(JNIEnv *jni, jclass class, const char *signature)
{
    if (!signature || signature[0] == '[')
        return !signature || signature[2];
    uint32_t hash = hash_text(signature);
    _Atomic uint32_t *known = &known_classes[hash / 2 % KNOWN_CLASSES];
    uint32_t entry = *known;
    if (entry / 2 != hash / 2)
        *known = entry = (hash & ~1U) | fields__has_references(jni, class);
    return entry & 1;
}

struct charge retention__charge(JNIEnv *jni, jclass class, const char *signature, uint64_t size)
{
    struct charge charge = { .bytes = (float)size, .chance = 1 };
    bool is_array = signature && signature[0] == '[';
    if (!charges_all && !(is_array && humongous__threshold() && size >= humongous__threshold()))
        return charge;
    if (has_references(jni, class, signature))
        charge.chance = 0;
    else
        charge.pool = size <= MAX_SMALL_OBJECT ? POOL_SMALL : POOL_LARGE;
    return charge;
}

static struct stratum *stratum_of(const struct charge *charge, uint32_t site)
{
    return &pools[charge->pool].strata[site % STRATA];
}

static float load_of(const struct charge *charge, uint32_t site)
{
    const struct stratum *stratum = stratum_of(charge, site);
    float excess = MIN(MAX(1, MAX(stratum->excess, stratum->excess_before)), MAX_EXCESS);
    return stratum->allocated * excess * excess * excess * excess;
}

bool retention__admit(struct charge *charge, uint32_t site)
{
    if (charge->pool == POOL_NONE)
        return true;
    has_charged = true;
    struct stratum *stratum = stratum_of(charge, site);
    stratum->draw = stratum->allocated > 0 ? stratum->draw + GOLDEN_RATIO : hash_word(seed + site);
    stratum->allocated += charge->bytes;
    float budget = budget_of(charge->pool);
    charge->draw = (float)(stratum->draw >> 8) * 0x1p-24F;
    charge->chance = MIN(1, budget / load_of(charge, site));
    if (charge->draw >= charge->chance)
        return false;

    struct pool *pool = &pools[charge->pool];
    bool had_room = pool->held <= budget;
    pool->held += charge->bytes;
    if (had_room && pool->held > budget)
        ring_writer__wake_agent();
    return true;
}

bool retention__wants_count(void)
{
    for (enum retention_pool pool = POOL_NONE + 1; pool < POOL_COUNT; pool++)
        if (pools[pool].held > (is_count_due ? 0 : budget_of(pool)))
            return true;
    return false;
}

void retention__begin_count(void)
{
    is_count_due = false;
    for (enum retention_pool pool = POOL_NONE + 1; pool < POOL_COUNT; pool++) {
        pools[pool].held = 0;
        memset(pools[pool].held_by_priority, 0, sizeof(pools[pool].held_by_priority));
    }
}

union float_bits {
    float value;
    uint32_t bits;
};

// An object stays while this priority is below the threshold.
void retention__count(const struct charge *charge, uint32_t site)
{
    union float_bits priority = { charge->draw * load_of(charge, site) };
    pools[charge->pool].held_by_priority[priority.bits >> BUCKET_SHIFT] += charge->bytes;
}

static void set_threshold(struct pool *pool, float budget)
{
    float kept = 0;
    pool->threshold = budget;
    for (uint32_t bucket = 0; bucket < BUCKETS; bucket++) {
        float priority = (union float_bits){ .bits = bucket << BUCKET_SHIFT }.value;
        if (priority >= budget || kept + pool->held_by_priority[bucket] > budget) {
            pool->threshold = MIN(priority, budget);
            break;
        }
        kept += pool->held_by_priority[bucket];
    }
    pool->held += kept;
}

void retention__end_count(void)
{
    for (enum retention_pool pool = POOL_NONE + 1; pool < POOL_COUNT; pool++)
        set_threshold(&pools[pool], budget_of(pool));
}

float retention__chance(const struct charge *charge, uint32_t site)
{
    return MIN(charge->chance, pools[charge->pool].threshold / load_of(charge, site));
}
