#include "profile/profile.h"

#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"

#define TID_LIMIT (1U << 22) // the kernel's PID_MAX_LIMIT
#define LAST_ID 0x7fffffffU  // some readers keep ids in an int

// Each refers only to those before it.
enum sort { SYMBOLS, TYPES, METHODS, FRAMES, STACKS, PROCESSES, THREADS, SORT_COUNT };

struct table {
    struct entry **slots;
    size_t capacity, count;
};

struct profile {
    struct table tables[SORT_COUNT];
    uint32_t sweeps;
    uint32_t next_ids[SORT_COUNT]; // small ids take fewer bytes, so each sort counts its own
    uint8_t *tids_used;            // a bit for each tid that has served as an id; NULL when none may
    struct map long_lived;         // the ids that were in use when the counter last wrapped
};

// Things are compared as the bytes behind their entry, in two parts so that a stack's frames need not be copied.
struct key {
    const void *head;
    size_t head_size;
    const void *tail;
    size_t tail_size;
};

static uint32_t lowest_id(enum sort sort)
{
    return sort == THREADS ? TID_LIMIT : sort == METHODS ? SPARE_METHOD_IDS + 1 : 1;
}

struct profile *profile__new(uint32_t first_id)
{
    struct profile *profile = mem_new(struct profile);
    for (int sort = 0; sort < SORT_COUNT; sort++)
        profile->next_ids[sort] = MAX(first_id, lowest_id(sort));
    if (!first_id)
        profile->tids_used = mem_zeroed(TID_LIMIT / 8, 1);
    return profile;
}

void profile__free(struct profile *profile)
{
    if (!profile)
        return;
    for (struct table *table = profile->tables; table < profile->tables + SORT_COUNT; table++) {
        for (size_t i = 0; i < table->capacity; i++)
            free(table->slots[i]);
        free((void *)table->slots);
    }
    map__free(&profile->long_lived);
    free(profile->tids_used);
    free(profile);
}

uint32_t profile__next_id(const struct profile *profile)
{
    uint32_t highest = 0;
    for (int sort = 0; sort < SORT_COUNT; sort++)
        highest = MAX(highest, profile->next_ids[sort]);
    return highest;
}

size_t profile__size(const struct profile *profile)
{
    size_t size = 0;
    for (int sort = 0; sort < SORT_COUNT; sort++)
        size += profile->tables[sort].count;
    return size;
}

// A daemon runs out of ids after weeks. By then the early ones are long gone from its repository, except for
// things that are still alive, so counting starts again and steps over those.
static uint32_t take_id(struct profile *profile, enum sort sort)
{
    uint32_t *counter = &profile->next_ids[sort == TYPES ? SYMBOLS : sort];
    do {
        if (*counter > LAST_ID) {
            *counter = lowest_id(sort);
            map__clear(&profile->long_lived);
            for (struct table *table = profile->tables; table < profile->tables + SORT_COUNT; table++) {
                for (size_t i = 0; i < table->capacity; i++) {
                    if (table->slots[i])
                        map__put_number(&profile->long_lived, table->slots[i]->id, 1);
                }
            }
        }
    } while (map__number(&profile->long_lived, (*counter)++));
    return *counter - 1;
}

static uint32_t new_id(struct profile *profile, enum sort sort, const struct entry *entry)
{
    if (sort != THREADS)
        return take_id(profile, sort);

    uint32_t tid = ((const struct thread *)entry)->facts.tid;
    if (!profile->tids_used || tid == 0 || tid >= TID_LIMIT || profile->tids_used[tid / 8] & 1 << tid % 8)
        return take_id(profile, sort);
    profile->tids_used[tid / 8] |= 1 << tid % 8;
    return tid;
}

static void rebuild(struct table *table)
{
    size_t capacity = 64;
    while (capacity < 3 * table->count)
        capacity *= 2;
    struct entry **slots = (struct entry **)mem_zeroed(capacity, sizeof(*slots));
    for (size_t i = 0; i < table->capacity; i++) {
        if (!table->slots[i])
            continue;
        size_t index = table->slots[i]->hash & (capacity - 1);
        while (slots[index])
            index = (index + 1) & (capacity - 1);
        slots[index] = table->slots[i];
    }
    free((void *)table->slots);
    table->slots = slots;
    table->capacity = capacity;
}

static inline bool has_key(const struct entry *entry, const struct key *key)
{
    const char *bytes = (const char *)(entry + 1);
    // The head holds the tail's length, so the second comparison stays inside the entry.
    return memcmp(bytes, key->head, key->head_size) == 0 &&
           (!key->tail_size || memcmp(bytes + key->head_size, key->tail, key->tail_size) == 0);
}

__attribute__((always_inline)) static inline const void *intern(struct profile *profile, enum sort sort, struct key key)
{
    struct table *table = &profile->tables[sort];
    if (2 * table->count >= table->capacity)
        rebuild(table);

    uint32_t hash = key.tail_size ? XXH3_64bits(key.tail, key.tail_size) : XXH3_64bits(key.head, key.head_size);
    hash = hash * map_multiplier >> 32;
    size_t index = hash & (table->capacity - 1);
    struct entry *entry;
    while ((entry = table->slots[index]) && !(entry->hash == hash && has_key(entry, &key)))
        index = (index + 1) & (table->capacity - 1);

    if (!entry) {
        entry = mem_resize(NULL, 1, sizeof(*entry) + key.head_size + key.tail_size + (sort == SYMBOLS));
        *entry = (struct entry){ .hash = hash };
        char *tail = mempcpy(entry + 1, key.head, key.head_size);
        if (key.tail_size)
            memcpy(tail, key.tail, key.tail_size);
        if (sort == SYMBOLS)
            tail[key.tail_size] = '\0';
        entry->id = new_id(profile, sort, entry);
        table->slots[index] = entry;
        table->count++;
    }
    entry->last_used = profile->sweeps;
    return entry;
}

// Padding takes part in the comparison, so it must be zero.
#define BLANK(type, name) \
    type name;            \
    memset(&(name), 0, sizeof(name))
#define KEY_OF(thing) ((struct key){ .head = &(thing).entry + 1, .head_size = sizeof(thing) - sizeof(struct entry) })

const struct symbol *profile__symbol(struct profile *profile, const char *bytes, size_t size)
{
    if (size <= SYMBOL_MOST_BYTES && text_is_ascii(bytes, size))
        return intern(profile, SYMBOLS, (struct key){ &size, sizeof(size), bytes, size });
    char text[SYMBOL_MOST_BYTES + 1];
    size_t length = text_clean(bytes, size, text, sizeof(text));
    return intern(profile, SYMBOLS, (struct key){ &length, sizeof(length), text, length });
}

const struct symbol *profile__text(struct profile *profile, const char *text)
{
    return text ? profile__symbol(profile, text, strlen(text)) : NULL;
}

const struct symbol *profile__text_if_any(struct profile *profile, const char *text)
{
    return text[0] ? profile__text(profile, text) : NULL;
}

const struct type *profile__type(struct profile *profile, const struct symbol *name, enum type_origin origin)
{
    BLANK(struct type, type);
    type.name = name;
    type.origin = origin;
    return intern(profile, TYPES, KEY_OF(type));
}

const struct type *profile__library(struct profile *profile, const struct symbol *name, const struct symbol *build_id)
{
    BLANK(struct type, type);
    type.name = name;
    type.build_id = build_id;
    type.origin = TYPE_LIBRARY;
    return intern(profile, TYPES, KEY_OF(type));
}

const struct method *profile__method(struct profile *profile, const struct type *type, const struct symbol *name,
                                     const struct symbol *descriptor)
{
    struct method method = { .type = type, .name = name, .descriptor = descriptor };
    return intern(profile, METHODS, KEY_OF(method));
}

const struct frame *profile__frame(struct profile *profile, const struct method *method, enum frame_kind kind,
                                   uint32_t line, uint32_t bci)
{
    BLANK(struct frame, frame);
    frame.method = method;
    frame.line = line;
    frame.bci = bci;
    frame.kind = kind;
    return intern(profile, FRAMES, KEY_OF(frame));
}

const struct stack *profile__stack(struct profile *profile, const struct frame *const *frames, size_t depth)
{
    return intern(profile, STACKS,
                  (struct key){ &depth, sizeof(depth), (const void *)frames, depth * sizeof(*frames) });
}

const struct process *profile__process(struct profile *profile, const struct process_facts *facts)
{
    BLANK(struct process, process);
    process.facts.pid = facts->pid;
    process.facts.start_ns = facts->start_ns;
    process.facts.name = facts->name;
    process.facts.container_id = facts->container_id;
    process.facts.container = facts->container;
    process.facts.pod = facts->pod;
    process.facts.pod_namespace = facts->pod_namespace;
    return intern(profile, PROCESSES, KEY_OF(process));
}

const struct thread *profile__thread(struct profile *profile, const struct thread_facts *facts)
{
    BLANK(struct thread, thread);
    thread.facts.process = facts->process;
    thread.facts.tid = facts->tid;
    thread.facts.os_name = facts->os_name;
    thread.facts.java_name = facts->java_name;
    thread.facts.java_id = facts->java_id;
    return intern(profile, THREADS, KEY_OF(thread));
}

void profile_hold(const void *thing)
{
    if (thing)
        ((struct entry *)thing)->holds++;
}

void profile_release(const void *thing)
{
    if (thing)
        ((struct entry *)thing)->holds--;
}

static void keep(const struct profile *profile, const void *thing)
{
    if (thing)
        ((struct entry *)thing)->last_used = profile->sweeps;
}

static void keep_parts(const struct profile *profile, enum sort sort, const void *thing)
{
    const struct type *type = thing;
    const struct method *method = thing;
    const struct frame *frame = thing;
    const struct stack *stack = thing;
    const struct process *process = thing;
    const struct thread *thread = thing;

    switch (sort) {
    case TYPES:
        keep(profile, type->name);
        keep(profile, type->build_id);
        break;
    case METHODS:
        keep(profile, method->type);
        keep(profile, method->name);
        keep(profile, method->descriptor);
        break;
    case FRAMES:
        keep(profile, frame->method);
        break;
    case STACKS:
        for (size_t i = 0; i < stack->depth; i++)
            keep(profile, stack->frames[i]);
        break;
    case PROCESSES:
        keep(profile, process->facts.name);
        keep(profile, process->facts.container_id);
        keep(profile, process->facts.container);
        keep(profile, process->facts.pod);
        keep(profile, process->facts.pod_namespace);
        break;
    case THREADS:
        keep(profile, thread->facts.process);
        keep(profile, thread->facts.os_name);
        keep(profile, thread->facts.java_name);
        break;
    default:
        break;
    }
}

void profile__sweep(struct profile *profile)
{
    for (int sort = SORT_COUNT - 1; sort >= 0; sort--) {
        struct table *table = &profile->tables[sort];
        for (size_t i = 0; i < table->capacity; i++) {
            struct entry *entry = table->slots[i];
            if (!entry)
                continue;
            if (entry->holds || entry->last_used == profile->sweeps) {
                keep_parts(profile, sort, entry);
                continue;
            }
            free(entry);
            table->slots[i] = NULL;
            table->count--;
        }
        rebuild(table);
    }
    profile->sweeps++;
}
