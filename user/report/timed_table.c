#include "report/timed_table.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "report/waits.h"

// A row takes about 20 bytes of a page. The limit doubles, at most MAX_DOUBLINGS times, to keep MIN_SLOTS.
#define FIRST_LIMIT (1 << 17)
#define MAX_DOUBLINGS 3
#define MIN_SLOTS 128
#define MIN_ROUGH_SLOTS 8
#define FIRST_SLOTS 32768

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * map_multiplier;
    return hash ^ hash >> 29;
}

uint32_t timed_table__key(struct timed_table *table, struct timed_key key)
{
    uint64_t hash = mix(mix(mix(0, (uintptr_t)key.subject), (uintptr_t)key.object), (uintptr_t)key.thread);
    hash = mix(mix(mix(hash, (uintptr_t)key.process), key.tag), (uintptr_t)key.endpoint);
    uint64_t position;
    while ((position = map__number(&table->key_positions, hash)) &&
           memcmp(&table->keys.items[position - 1], &key, sizeof(key)) != 0)
        hash++;
    if (!position) {
        array__push(&table->keys, key);
        map__put_number(&table->key_positions, hash, position = table->keys.count);
    }
    return position - 1;
}

// What rows must have in common to merge, beside their key and the slot of their start.
static uint64_t class_of(const struct timed_table *table, const struct timed_row *row)
{
    return table->merging == MERGE_LONGEST ? duration_class(row->end_ns - row->start_ns) : row->end_ns / table->slot_ns;
}

static void merge(enum merging merging, struct timed_row *into, const struct timed_row *row)
{
    if (merging != MERGE_LONGEST) {
        into->start_ns = MIN(into->start_ns, row->start_ns);
        into->end_ns = MAX(into->end_ns, row->end_ns);
    } else if (row->end_ns - row->start_ns > into->end_ns - into->start_ns) {
        into->start_ns = row->start_ns;
        into->end_ns = row->end_ns;
    }
    into->count = merging == MERGE_PEAKS ? fmax(into->count, row->count) : into->count + row->count;
    into->weight = merging == MERGE_PEAKS ? fmax(into->weight, row->weight) : into->weight + row->weight;
    into->part += row->part;
    into->request = into->request == row->request ? row->request : 0;
}

static void put(struct timed_table *table, struct timed_row row)
{
    if (table->slot_ns) {
        uint64_t slot = row.start_ns / table->slot_ns, class = class_of(table, &row);
        uint64_t hash = mix(mix(mix(0, row.key), slot), class), position = map__number(&table->row_positions, hash);
        struct timed_row *other = position ? &table->rows.items[position - 1] : NULL;
        if (other && other->key == row.key && other->start_ns / table->slot_ns == slot &&
            class_of(table, other) == class) {
            merge(table->merging, other, &row);
            return;
        }
        map__put_number(&table->row_positions, hash, table->rows.count + 1);
    }
    array__push(&table->rows, row);
}

static size_t limit_of(const struct timed_table *table)
{
    return (size_t)FIRST_LIMIT << table->doublings;
}

static void make_room(struct timed_table *table)
{
    uint64_t span_ns = table->last_ns - table->first_ns;
    while (table->rows.count > limit_of(table) / 4 * 3) {
        uint64_t slots = table->slot_ns ? span_ns / table->slot_ns : UINT64_MAX;
        if (slots < 2 ||
            (slots / 2 < (table->is_rough ? MIN_ROUGH_SLOTS : MIN_SLOTS) && table->doublings < MAX_DOUBLINGS)) {
            table->doublings++;
            continue;
        }
        table->slot_ns = table->slot_ns ? 2 * table->slot_ns : MAX(span_ns / FIRST_SLOTS, MICROSECOND);
        // In place, which is safe because no row moves to a higher position.
        size_t count = table->rows.count;
        table->rows.count = 0;
        map__clear(&table->row_positions);
        for (size_t i = 0; i < count; i++)
            put(table, table->rows.items[i]);
    }
}

void timed_table__add(struct timed_table *table, struct timed_key key, struct timed_row row)
{
    table->first_ns = table->rows.count ? MIN(table->first_ns, row.start_ns) : row.start_ns;
    table->last_ns = MAX(table->last_ns, row.start_ns);
    row.key = timed_table__key(table, key);
    if (table->rows.count >= limit_of(table))
        make_room(table);
    put(table, row);
}

static int by_start(const void *one, const void *other)
{
    const struct timed_row *a = one, *b = other;
    return a->start_ns != b->start_ns ? (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns)
                                      : (a->key > b->key) - (a->key < b->key);
}

void timed_table__sort(struct timed_table *table)
{
    if (table->rows.count)
        qsort(table->rows.items, table->rows.count, sizeof(*table->rows.items), by_start);
}

void timed_table__free(struct timed_table *table)
{
    array__free(&table->keys);
    array__free(&table->rows);
    map__free(&table->key_positions);
    map__free(&table->row_positions);
}
