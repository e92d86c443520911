// Thinning costs the application's thread next to nothing: it raises the level, and the objects of lower rank are
// thereby dropped. Their slots are taken over one at a time, or freed by the next sweep.
#include "agent/tracked.h"

#include <stdlib.h>
#include <string.h>

#include "agent/channel.h"
#include "agent/scatter.h"
#include "base/clock.h"

#define BATCH 256 // slots that a sweep looks at between two turns of the lock

static struct {
    struct tracked_object *objects;
    uint32_t capacity;
    uint32_t used;   // slots from here on have never had an object
    uint32_t cursor; // where the search for a slot goes on
    uint32_t of_rank[WIRE_LEVEL_MOST + 1];
    _Atomic uint8_t level;
} table;

static _Atomic uint64_t random_state;

bool tracked__start(uint32_t capacity)
{
    random_state = clock_now_ns();
    table.capacity = capacity;
    table.objects = calloc(capacity, sizeof(*table.objects));
    return table.objects != NULL;
}

void tracked__stop(JNIEnv *jni)
{
    for (uint32_t slot = 0; slot < table.used; slot++)
        if (table.objects[slot].reference)
            JNI(DeleteWeakGlobalRef, table.objects[slot].reference);
    free(table.objects);
    memset(&table, 0, sizeof(table));
}

uint8_t tracked__draw_rank(void)
{
    uint64_t bits = scatter(random_state += 0x9e3779b97f4a7c15ULL);
    return __builtin_ctzll(bits | 1ULL << (WIRE_LEVEL_MOST - 1));
}

bool tracked__admits(uint8_t rank)
{
    return rank >= table.level;
}

static uint32_t count_from(uint8_t rank)
{
    uint32_t count = 0;
    for (; rank < WIRE_LEVEL_MOST; rank++)
        count += table.of_rank[rank];
    return count;
}

static uint32_t limit(void)
{
    uint32_t asked = channel->live_limit;
    return asked && asked < table.capacity ? asked : table.capacity;
}

static bool is_kept(const struct tracked_object *object)
{
    return object->reference && object->rank >= table.level;
}

// Fewer objects are kept than there are slots. The table grows only when it is half full, so that it stays as small
// as the application lets it, and the search short.
static uint32_t spare_slot(uint32_t kept)
{
    if (table.used < table.capacity && kept >= table.used / 2)
        return table.used++;
    do
        table.cursor = (table.cursor + 1) % table.used;
    while (is_kept(&table.objects[table.cursor]));
    return table.cursor;
}

jweak tracked__add(struct tracked_object object, struct wire_allocation *sample)
{
    uint32_t most = limit(), kept = count_from(table.level);
    for (; kept >= most; table.level++)
        kept -= table.of_rank[table.level];
    sample->level = table.level;
    sample->rank = object.rank;
    if (!is_kept(&object))
        return object.reference;

    sample->slot = spare_slot(kept);
    struct tracked_object dropped = table.objects[sample->slot];
    if (dropped.reference)
        table.of_rank[dropped.rank]--;
    table.of_rank[object.rank]++;
    table.objects[sample->slot] = object;
    return dropped.lent ? NULL : dropped.reference;
}

// Under the lock. Takes back the lent references, and leaves in `references` those that are to be deleted.
static bool settle(uint32_t first, uint32_t count, jweak *references, const bool *dead)
{
    struct wire_deaths head = { .time_ns = clock_now_ns() };
    struct draft draft;
    bool room = draft__begin(&draft, WIRE_DEATHS, sizeof(head) + count * sizeof(uint32_t));
    if (room)
        draft__head(&draft, &head, sizeof(head));

    for (uint32_t i = 0; i < count; i++) {
        uint32_t slot = first + i;
        struct tracked_object *object = &table.objects[slot];
        if (!object->lent)
            continue;
        object->lent = false;
        if (is_kept(object)) {
            if (!dead[i] || !room) {
                references[i] = NULL;
                continue;
            }
            draft__bytes(&draft, &slot, sizeof(slot));
            head.count++;
        }
        table.of_rank[object->rank]--;
        object->reference = NULL;
    }
    if (head.count > 0) {
        draft__head(&draft, &head, sizeof(head));
        draft__commit(&draft);
    }
    return room;
}

// Returns how many slots it has covered, or -1 if the ring is full.
static int sweep_batch(JNIEnv *jni, uint32_t first)
{
    jweak references[BATCH];
    bool dead[BATCH];
    channel__lock();
    uint32_t count = table.used - first < BATCH ? table.used - first : BATCH;
    for (uint32_t i = 0; i < count; i++) {
        references[i] = table.objects[first + i].reference;
        table.objects[first + i].lent = references[i] != NULL;
    }
    channel__unlock();

    for (uint32_t i = 0; i < count; i++)
        dead[i] = references[i] && JNI(IsSameObject, references[i], NULL);

    channel__lock();
    bool room = settle(first, count, references, dead);
    channel__unlock();

    for (uint32_t i = 0; i < count; i++)
        if (references[i])
            JNI(DeleteWeakGlobalRef, references[i]);
    return room ? (int)count : -1;
}

bool tracked__sweep(JNIEnv *jni)
{
    int covered;
    for (uint32_t first = 0; (covered = sweep_batch(jni, first)) > 0;)
        first += covered;

    // With room again, admit more of the new objects. The old keep their weights. A dropped object that is still in
    // its slot must not come back to life.
    channel__lock();
    uint32_t kept = count_from(table.level);
    if (table.level > 0 && kept == count_from(0) && kept <= limit() / 4)
        table.level--;
    channel__unlock();
    return covered == 0;
}

uint32_t tracked__slots(void)
{
    return table.used;
}

const struct tracked_object *tracked__at(uint32_t slot)
{
    return is_kept(&table.objects[slot]) ? &table.objects[slot] : NULL;
}
