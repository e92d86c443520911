// When the table is full, an application thread only raises the level, which drops all objects of a lower rank at next
// to no cost. Their slots are then reused one at a time, or freed by the next sweep.
#include "agent/live_objects.h"

#include <stdlib.h>
#include <string.h>

#include "agent/callback_guard.h"
#include "agent/hash.h"
#include "agent/ring_writer.h"
#include "base/clock.h"

#define BATCH 256 // slots that a sweep checks each time that it releases the lock

static struct {
    struct tracked_object *objects;
    uint32_t capacity;
    uint32_t used;   // slots from here on have never had an object
    uint32_t cursor; // where the search for a slot goes on
    uint32_t of_rank[WIRE_MAX_LEVEL + 1];
    _Atomic uint8_t level;
} table;

static _Atomic uint64_t random_state;

bool live_objects__start(uint32_t capacity)
{
    random_state = clock_now_ns();
    table.capacity = capacity;
    table.objects = calloc(capacity, sizeof(*table.objects));
    return table.objects != NULL;
}

// This needs no lock: either the humongous array is in no list by now, or the callback guard is closed.
void live_objects__discard(JNIEnv *jni, const struct tracked_object *object)
{
    if (object->reference)
        JNI(DeleteWeakGlobalRef, object->reference);
    humongous__free(object->humongous);
}

void live_objects__stop(JNIEnv *jni)
{
    for (uint32_t slot = 0; slot < table.used; slot++)
        live_objects__discard(jni, &table.objects[slot]);
    free(table.objects);
    memset(&table, 0, sizeof(table));
}

static uint8_t draw_rank(void)
{
    uint64_t bits = hash_word(random_state += 0x9e3779b97f4a7c15ULL);
    return __builtin_ctzll(bits | 1ULL << (WIRE_MAX_LEVEL - 1));
}

struct tracked_object live_objects__prepare(JNIEnv *jni, jobject object, jclass class, const char *signature,
                                            struct wire_allocation *sample)
{
    struct tracked_object tracked = { .rank = draw_rank(), .pauses = sample->progress.pauses, .charge.chance = 1 };
    if (tracked.rank < table.level)
        return tracked;

    uint64_t size = sample->size;
    tracked.kilobytes = (size > request.allocation_interval ? size : request.allocation_interval) / 1024 + 1;
    bool is_array = signature && signature[0] == '[';
    if (is_array)
        sample->array_length = JNI(GetArrayLength, object);
    if (humongous__threshold() && size >= humongous__threshold()) {
        tracked.humongous = is_array ? humongous__new(object, size) : NULL;
        // Before JDK 26, G1 frees only arrays of primitives in a young collection.
        sample->skips_young = !tracked.humongous || signature[2];
        if (tracked.humongous)
            return tracked;
    }
    tracked.charge = retention__charge(jni, class, signature, size);
    if (tracked.charge.chance == 0)
        return tracked;
    tracked.reference = JNI(NewWeakGlobalRef, object);
    if (jvm__threw(jni))
        ring_writer__count_loss(WIRE_LOST_TO_THE_JVM);
    return tracked;
}

static uint32_t count_from(uint8_t rank)
{
    uint32_t count = 0;
    for (; rank < WIRE_MAX_LEVEL; rank++)
        count += table.of_rank[rank];
    return count;
}

static uint32_t limit(void)
{
    uint32_t asked = channel->live_limit;
    return asked && asked < table.capacity ? asked : table.capacity;
}

static bool is_set(const struct tracked_object *object)
{
    return object->reference || object->humongous;
}

static bool is_kept(const struct tracked_object *object)
{
    return is_set(object) && object->rank >= table.level;
}

// Empties a slot, under the lock. Returns the weak reference, which must be deleted outside the lock, or NULL.
static jweak vacate(struct tracked_object *object)
{
    jweak reference = object->reference;
    if (is_set(object))
        table.of_rank[object->rank]--;
    humongous__free(object->humongous);
    *object = (struct tracked_object){ 0 };
    return reference;
}

// There is always a free slot. The table grows only when it is half full, so that it stays as small as the application
// lets it, and the search stays short.
static uint32_t spare_slot(uint32_t kept)
{
    if (table.used < table.capacity && kept >= table.used / 2)
        return table.used++;
    do
        table.cursor = (table.cursor + 1) % table.used;
    while (is_kept(&table.objects[table.cursor]));
    return table.cursor;
}

void live_objects__add(struct tracked_object *object, uint32_t site, struct wire_allocation *sample)
{
    uint32_t max = limit(), kept = count_from(table.level);
    for (; kept >= max; table.level++)
        kept -= table.of_rank[table.level];
    bool wanted = is_kept(object) && retention__admit(&object->charge, site);
    sample->level = table.level;
    sample->rank = object->rank;
    sample->chance = object->charge.chance;
    if (!wanted)
        return;

    sample->slot = spare_slot(kept);
    struct tracked_object *place = &table.objects[sample->slot];
    bool lent = place->lent;
    jweak dropped = vacate(place);
    *place = *object;
    place->site = site;
    table.of_rank[place->rank]++;
    if (place->humongous)
        humongous__follow(place->humongous);
    *object = (struct tracked_object){ .reference = lent ? NULL : dropped };
}

static uint32_t batch_from(uint32_t first)
{
    return table.used - first < BATCH ? table.used - first : BATCH;
}

static void delete_references(JNIEnv *jni, const jweak *references, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (references[i])
            JNI(DeleteWeakGlobalRef, references[i]);
}

// Under the lock. Reports and drops the batch's dead objects, and leaves in `references` those that are to be deleted.
// Returns whether the ring had room.
static bool finish_batch(uint32_t first, uint32_t count, jweak *references, const bool *dead)
{
    struct wire_deaths head = { .time_ns = clock_now_ns() };
    struct record_builder builder;
    bool room = record_builder__begin(&builder, WIRE_DEATHS, sizeof(head) + count * sizeof(uint32_t));
    if (room)
        record_builder__head(&builder, &head, sizeof(head));

    for (uint32_t i = 0; i < count; i++) {
        uint32_t slot = first + i;
        struct tracked_object *object = &table.objects[slot];
        if (!object->lent && !object->humongous)
            continue;
        bool lent = object->lent, died = lent ? dead[i] : humongous__is_dead(object->humongous);
        object->lent = false;
        if (is_kept(object)) {
            if (!died || !room) {
                references[i] = lent ? NULL : references[i];
                continue;
            }
            record_builder__bytes(&builder, &slot, sizeof(slot));
            head.count++;
        }
        vacate(object);
    }
    if (head.count > 0) {
        record_builder__head(&builder, &head, sizeof(head));
        record_builder__commit(&builder);
    }
    return room;
}

// Returns how many slots it has covered, or -1 if the ring is full.
static int sweep_batch(JNIEnv *jni, uint32_t first)
{
    jweak references[BATCH];
    bool dead[BATCH];
    ring_writer__lock();
    uint32_t count = batch_from(first);
    for (uint32_t i = 0; i < count; i++) {
        references[i] = table.objects[first + i].reference;
        table.objects[first + i].lent = references[i] != NULL;
    }
    ring_writer__unlock();

    for (uint32_t i = 0; i < count; i++)
        dead[i] = references[i] && JNI(IsSameObject, references[i], NULL);

    ring_writer__lock();
    bool room = finish_batch(first, count, references, dead);
    ring_writer__unlock();

    delete_references(jni, references, count);
    return room ? (int)count : -1;
}

bool live_objects__sweep(JNIEnv *jni)
{
    int covered;
    for (uint32_t first = 0; (covered = sweep_batch(jni, first)) > 0;)
        first += covered;

    // If there is room again, lower the level to admit more new objects; the old ones keep their weights. Not while a
    // dropped object is still in its slot, where it would count as tracked again.
    ring_writer__lock();
    uint32_t kept = count_from(table.level);
    if (table.level > 0 && kept == count_from(0) && kept <= limit() / 4)
        table.level--;
    ring_writer__unlock();
    return covered == 0;
}

static bool is_charged(const struct tracked_object *object, uint32_t wholly_examined_pauses)
{
    return is_kept(object) && object->charge.pool != POOL_NONE && object->pauses >= wholly_examined_pauses;
}

// Adds up what the tracked objects may keep in the heap, if a recount is due. Returns whether it was.
static bool count_charges(uint32_t wholly_examined_pauses)
{
    ring_writer__lock();
    bool wanted = retention__wants_count();
    if (wanted) {
        retention__begin_count();
        for (uint32_t slot = 0; slot < table.used; slot++) {
            if (is_charged(&table.objects[slot], wholly_examined_pauses))
                retention__count(&table.objects[slot].charge, table.objects[slot].site);
            if (slot % BATCH == BATCH - 1) { // the application's threads may be waiting
                ring_writer__unlock();
                ring_writer__lock();
            }
        }
        retention__end_count();
    }
    ring_writer__unlock();
    return wanted;
}

// Returns how many slots it has covered. If the ring is full, it leaves them as they are.
static uint32_t thin_batch(JNIEnv *jni, uint32_t first, uint32_t wholly_examined_pauses)
{
    jweak dropped[BATCH] = { 0 };
    struct wire_thinned head = { 0 };
    struct record_builder builder;
    ring_writer__lock();
    uint32_t count = batch_from(first);
    bool room = record_builder__begin(&builder, WIRE_THINNED, sizeof(head) + count * sizeof(struct wire_chance));
    if (room)
        record_builder__head(&builder, &head, sizeof(head));
    for (uint32_t i = 0; room && i < count; i++) {
        struct tracked_object *object = &table.objects[first + i];
        if (!is_charged(object, wholly_examined_pauses))
            continue;
        struct wire_chance lowered = { first + i, retention__chance(&object->charge, object->site) };
        if (lowered.chance == object->charge.chance)
            continue;
        object->charge.chance = lowered.chance;
        if (object->charge.draw >= lowered.chance) {
            lowered.chance = 0;
            dropped[i] = vacate(object);
        }
        record_builder__bytes(&builder, &lowered, sizeof(lowered));
        head.count++;
    }
    if (head.count > 0) {
        record_builder__head(&builder, &head, sizeof(head));
        record_builder__commit(&builder);
    }
    ring_writer__unlock();
    delete_references(jni, dropped, count);
    return count;
}

void live_objects__thin(JNIEnv *jni, uint32_t wholly_examined_pauses)
{
    if (!count_charges(wholly_examined_pauses))
        return;
    for (uint32_t first = 0, covered; (covered = thin_batch(jni, first, wholly_examined_pauses)) > 0;)
        first += covered;
}

uint32_t live_objects__slots(void)
{
    return table.used;
}

const struct tracked_object *live_objects__at(uint32_t slot)
{
    return is_kept(&table.objects[slot]) ? &table.objects[slot] : NULL;
}
