#include "model/dictionary.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"

#define TID_LIMIT (1U << 22) // the kernel's PID_MAX_LIMIT
#define LAST_ID 0x7fffffffU  // some readers keep ids in an int

// The kinds of interned object. Each kind points only to kinds that are listed before it, so one pass in reverse order
// can mark and sweep them all.
enum entry_kind { SYMBOLS, TYPES, METHODS, FRAMES, STACKS, PROCESSES, THREADS, LABEL_SETS, ENTRY_KIND_COUNT };

struct table {
    struct entry **slots;
    size_t capacity, count;
};

struct dictionary {
    struct table tables[ENTRY_KIND_COUNT];
    uint32_t sweeps;
    uint32_t next_ids[ENTRY_KIND_COUNT]; // small ids take fewer bytes, so each kind counts its own
    uint8_t *tids_used;                  // a bit for each tid that has served as an id; NULL when none may
    struct map long_lived;               // the ids that were in use when the counter last wrapped
};

// Objects are compared as the bytes that follow their header. A key has two parts, so that a stack's frames need not be
// copied for a look-up.
struct key {
    const void *head;
    size_t head_size;
    const void *tail;
    size_t tail_size;
};

static uint32_t lowest_id(enum entry_kind kind)
{
    return kind == THREADS ? TID_LIMIT : 1;
}

struct dictionary *dictionary__new(uint32_t first_id)
{
    struct dictionary *dict = mem_new(struct dictionary);
    for (int kind = 0; kind < ENTRY_KIND_COUNT; kind++)
        dict->next_ids[kind] = MAX(first_id, lowest_id(kind));
    if (!first_id)
        dict->tids_used = mem_zeroed(TID_LIMIT / 8, 1);
    return dict;
}

void dictionary__free(struct dictionary *dict)
{
    if (!dict)
        return;
    for (struct table *table = dict->tables; table < dict->tables + ENTRY_KIND_COUNT; table++) {
        for (size_t i = 0; i < table->capacity; i++)
            free(table->slots[i]);
        free((void *)table->slots);
    }
    map__free(&dict->long_lived);
    free(dict->tids_used);
    free(dict);
}

uint32_t dictionary__next_id(const struct dictionary *dict)
{
    uint32_t highest = 0;
    for (int kind = 0; kind < ENTRY_KIND_COUNT; kind++)
        highest = MAX(highest, dict->next_ids[kind]);
    return highest;
}

size_t dictionary__size(const struct dictionary *dict)
{
    size_t size = 0;
    for (int kind = 0; kind < ENTRY_KIND_COUNT; kind++)
        size += dict->tables[kind].count;
    return size;
}

// A daemon runs out of ids after weeks. By then its repository no longer has the early ids, except those of objects
// that are still interned. So the counter starts again, and skips the ids that are in use.
static uint32_t take_id(struct dictionary *dict, enum entry_kind kind)
{
    uint32_t *counter = &dict->next_ids[kind == TYPES ? SYMBOLS : kind];
    do {
        if (*counter > LAST_ID) {
            *counter = lowest_id(kind);
            map__clear(&dict->long_lived);
            for (struct table *table = dict->tables; table < dict->tables + ENTRY_KIND_COUNT; table++) {
                for (size_t i = 0; i < table->capacity; i++) {
                    if (table->slots[i])
                        map__put_number(&dict->long_lived, table->slots[i]->id, 1);
                }
            }
        }
    } while (map__number(&dict->long_lived, (*counter)++));
    return *counter - 1;
}

static uint32_t new_id(struct dictionary *dict, enum entry_kind kind, const struct entry *entry)
{
    if (kind != THREADS)
        return take_id(dict, kind);

    uint32_t tid = ((const struct thread *)entry)->info.tid;
    if (!dict->tids_used || tid == 0 || tid >= TID_LIMIT || dict->tids_used[tid / 8] & 1 << tid % 8)
        return take_id(dict, kind);
    dict->tids_used[tid / 8] |= 1 << tid % 8;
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

__attribute__((always_inline)) static inline const void *intern(struct dictionary *dict, enum entry_kind kind,
                                                                struct key key)
{
    struct table *table = &dict->tables[kind];
    if (2 * table->count >= table->capacity)
        rebuild(table);

    uint32_t hash = key.tail_size ? XXH3_64bits(key.tail, key.tail_size) : XXH3_64bits(key.head, key.head_size);
    hash = hash * map_multiplier >> 32;
    size_t index = hash & (table->capacity - 1);
    struct entry *entry;
    while ((entry = table->slots[index]) && !(entry->hash == hash && has_key(entry, &key)))
        index = (index + 1) & (table->capacity - 1);

    if (!entry) {
        entry = mem_resize(NULL, 1, sizeof(*entry) + key.head_size + key.tail_size + (kind == SYMBOLS));
        *entry = (struct entry){ .hash = hash };
        char *tail = mempcpy(entry + 1, key.head, key.head_size);
        if (key.tail_size)
            memcpy(tail, key.tail, key.tail_size);
        if (kind == SYMBOLS)
            tail[key.tail_size] = '\0';
        entry->id = new_id(dict, kind, entry);
        table->slots[index] = entry;
        table->count++;
    }
    entry->last_used = dict->sweeps;
    return entry;
}

// Objects are compared with memcmp, so their padding must be zero.
#define BLANK(type, name) \
    type name;            \
    memset(&(name), 0, sizeof(name))
#define KEY_OF(object) ((struct key){ .head = &(object).entry + 1, .head_size = sizeof(object) - sizeof(struct entry) })

const struct symbol *dictionary__symbol(struct dictionary *dict, const char *bytes, size_t size)
{
    if (size <= MAX_SYMBOL_BYTES && text_is_ascii(bytes, size))
        return intern(dict, SYMBOLS, (struct key){ &size, sizeof(size), bytes, size });
    char text[MAX_SYMBOL_BYTES + 1];
    size_t length = text_clean(bytes, size, text, sizeof(text));
    return intern(dict, SYMBOLS, (struct key){ &length, sizeof(length), text, length });
}

const struct symbol *dictionary__text(struct dictionary *dict, const char *text)
{
    return text ? dictionary__symbol(dict, text, strlen(text)) : NULL;
}

const struct symbol *dictionary__text_if_any(struct dictionary *dict, const char *text)
{
    return text[0] ? dictionary__text(dict, text) : NULL;
}

const struct type *dictionary__type(struct dictionary *dict, const struct symbol *name, enum type_origin origin)
{
    BLANK(struct type, type);
    type.name = name;
    type.origin = origin;
    return intern(dict, TYPES, KEY_OF(type));
}

const struct type *dictionary__library(struct dictionary *dict, const struct symbol *name,
                                       const struct symbol *build_id)
{
    BLANK(struct type, type);
    type.name = name;
    type.build_id = build_id;
    type.origin = TYPE_LIBRARY;
    return intern(dict, TYPES, KEY_OF(type));
}

const struct method *dictionary__method(struct dictionary *dict, const struct type *type, const struct symbol *name,
                                        const struct symbol *descriptor)
{
    return dictionary__method_at(dict, type, name, descriptor, 0);
}

const struct method *dictionary__method_at(struct dictionary *dict, const struct type *type, const struct symbol *name,
                                           const struct symbol *descriptor, uint64_t address)
{
    struct method method = { .type = type, .name = name, .descriptor = descriptor, .address = address };
    return intern(dict, METHODS, KEY_OF(method));
}

const struct frame *dictionary__frame(struct dictionary *dict, const struct method *method, enum frame_kind kind,
                                      uint32_t line, uint32_t bci)
{
    BLANK(struct frame, frame);
    frame.method = method;
    frame.line = line;
    frame.bci = bci;
    frame.kind = kind;
    return intern(dict, FRAMES, KEY_OF(frame));
}

const struct stack *dictionary__stack(struct dictionary *dict, const struct frame *const *frames, size_t depth)
{
    return intern(dict, STACKS, (struct key){ &depth, sizeof(depth), (const void *)frames, depth * sizeof(*frames) });
}

const struct process *dictionary__process(struct dictionary *dict, const struct process_info *info)
{
    BLANK(struct process, process);
    process.info.pid = info->pid;
    process.info.start_ns = info->start_ns;
    process.info.name = info->name;
    process.info.container_id = info->container_id;
    process.info.container = info->container;
    process.info.pod = info->pod;
    process.info.pod_namespace = info->pod_namespace;
    process.info.pod_uid = info->pod_uid;
    return intern(dict, PROCESSES, KEY_OF(process));
}

const struct thread *dictionary__thread(struct dictionary *dict, const struct thread_info *info)
{
    BLANK(struct thread, thread);
    thread.info.process = info->process;
    thread.info.tid = info->tid;
    thread.info.os_name = info->os_name;
    thread.info.java_name = info->java_name;
    thread.info.java_id = info->java_id;
    thread.info.is_virtual = info->is_virtual;
    thread.info.carrier_name = info->carrier_name;
    return intern(dict, THREADS, KEY_OF(thread));
}

const struct symbol *dictionary__group_name(struct dictionary *dict, const char *name)
{
    char text[MAX_SYMBOL_BYTES];
    size_t length = 0;
    while (*name && length < sizeof(text)) {
        size_t digits = strspn(name, "0123456789");
        text[length++] = (char)(digits ? '*' : *name);
        name += digits ? digits : 1;
    }
    return dictionary__symbol(dict, text, length);
}

const struct label_set *dictionary__label_set(struct dictionary *dict, const struct symbol *text,
                                              const struct label *items, size_t count)
{
    struct label_set set = { .text = text, .count = count };
    return intern(dict, LABEL_SETS,
                  (struct key){ &set.entry + 1, sizeof(set) - sizeof(set.entry), items, count * sizeof(*items) });
}

void dictionary_ref(const void *object)
{
    if (object)
        ((struct entry *)object)->refs++;
}

void dictionary_unref(const void *object)
{
    if (!object)
        return;
    struct entry *entry = (struct entry *)object;
    assert(entry->refs > 0);
    entry->refs--;
}

static void mark(const struct dictionary *dict, const void *object)
{
    if (object)
        ((struct entry *)object)->last_used = dict->sweeps;
}

static void mark_parts(const struct dictionary *dict, enum entry_kind kind, const void *object)
{
    const struct type *type = object;
    const struct method *method = object;
    const struct frame *frame = object;
    const struct stack *stack = object;
    const struct process *process = object;
    const struct thread *thread = object;
    const struct label_set *labels = object;

    switch (kind) {
    case TYPES:
        mark(dict, type->name);
        mark(dict, type->build_id);
        break;
    case METHODS:
        mark(dict, method->type);
        mark(dict, method->name);
        mark(dict, method->descriptor);
        break;
    case FRAMES:
        mark(dict, frame->method);
        break;
    case STACKS:
        for (size_t i = 0; i < stack->depth; i++)
            mark(dict, stack->frames[i]);
        break;
    case PROCESSES:
        mark(dict, process->info.name);
        mark(dict, process->info.container_id);
        mark(dict, process->info.container);
        mark(dict, process->info.pod);
        mark(dict, process->info.pod_namespace);
        mark(dict, process->info.pod_uid);
        break;
    case THREADS:
        mark(dict, thread->info.process);
        mark(dict, thread->info.os_name);
        mark(dict, thread->info.java_name);
        mark(dict, thread->info.carrier_name);
        break;
    case LABEL_SETS:
        mark(dict, labels->text);
        for (size_t i = 0; i < labels->count; i++) {
            mark(dict, labels->items[i].key);
            mark(dict, labels->items[i].value);
        }
        break;
    default:
        break;
    }
}

void dictionary__sweep(struct dictionary *dict)
{
    for (int kind = ENTRY_KIND_COUNT - 1; kind >= 0; kind--) {
        struct table *table = &dict->tables[kind];
        for (size_t i = 0; i < table->capacity; i++) {
            struct entry *entry = table->slots[i];
            if (!entry)
                continue;
            if (entry->refs || entry->last_used == dict->sweeps) {
                mark_parts(dict, kind, entry);
                continue;
            }
            free(entry);
            table->slots[i] = NULL;
            table->count--;
        }
        rebuild(table);
    }
    dict->sweeps++;
}
