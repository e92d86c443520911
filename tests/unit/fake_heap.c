#include "fake_heap.h"

#include <stdio.h>
#include <xxhash.h>

#include "hotspot/java_offsets.h"

#define HEADER_BYTES 16
#define BINS 8192
#define MAP "java/util/concurrent/ConcurrentHashMap"
#define CONTAINERS "jdk/internal/vm/ThreadContainers"
#define ROOT CONTAINERS "$RootContainer$TrackingRootContainer"

struct klass {
    uint64_t name, super, layout, mirror, loader, next, state, pool, fields, field_count;
};

static uint8_t *at(const struct fake_heap *fake, uint64_t address)
{
    return fake->bytes + (address - FAKE_HEAP_BASE);
}

static void read_memory(void *context, struct memory_range *ranges, size_t count)
{
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        uint64_t offset = range->address - FAKE_HEAP_BASE;
        range->ok = offset <= FAKE_HEAP_BYTES && range->size <= FAKE_HEAP_BYTES - offset;
        if (range->ok)
            memcpy(range->into, at(context, range->address), range->size);
    }
}

void fake_heap__write(struct fake_heap *fake, uint64_t address, uint64_t value, size_t size)
{
    memcpy(at(fake, address), &value, size);
}

uint64_t fake_heap__allocate(struct fake_heap *fake, size_t size)
{
    size_t offset = fake->used;
    fake->used += (size + WORD - 1) / WORD * WORD;
    if (fake->used > FAKE_HEAP_BYTES)
        abort();
    return FAKE_HEAP_BASE + offset;
}

static uint64_t key_of(const char *name)
{
    return XXH3_64bits(name, strlen(name));
}

static uint64_t word_with(struct fake_heap *fake, uint64_t value)
{
    uint64_t address = fake_heap__allocate(fake, WORD);
    fake_heap__write(fake, address, value, WORD);
    return address;
}

static uint64_t symbol(struct fake_heap *fake, const char *text, size_t length)
{
    uint64_t address = fake_heap__allocate(fake, 2 + length);
    fake_heap__write(fake, address, length, 2);
    memcpy(at(fake, address + 2), text, length);
    return address;
}

static struct klass *klass_of(const struct fake_heap *fake, const char *name)
{
    return (struct klass *)at(fake, map__number(&fake->classes, key_of(name)));
}

static uint64_t instance(struct fake_heap *fake, const char *class, size_t size)
{
    uint64_t object = fake_heap__allocate(fake, size);
    fake_heap__write(fake, object + WORD, (map__number(&fake->classes, key_of(class)) - FAKE_HEAP_BASE) / WORD, 4);
    return object;
}

uint64_t fake_heap__object(struct fake_heap *fake, const char *class)
{
    return instance(fake, class, klass_of(fake, class)->layout);
}

static void add_fields(struct fake_heap *fake, struct klass *klass, const char *class, const char *fields)
{
    enum { MAX_FIELDS = 12 };
    klass->pool = fake_heap__allocate(fake, (size_t)2 * MAX_FIELDS * WORD);
    klass->fields = fake_heap__allocate(fake, 4 + 12 * MAX_FIELDS);
    uint8_t *records = at(fake, klass->fields + 4);
    for (uint16_t i = 0; *fields; i++, fields += strspn(fields, " "), klass->field_count++) {
        uint16_t access = *fields == '$' ? 8 : 0, offset = access ? HEADER_BYTES + (uint64_t)WORD * i : klass->layout;
        fields += access > 0;
        size_t length = strcspn(fields, " ");
        fake_heap__write(fake, klass->pool + 2ULL * i * WORD, symbol(fake, fields + 1, length - 1), WORD);
        fake_heap__write(fake, klass->pool + (2ULL * i + 1) * WORD, symbol(fake, fields, 1), WORD);
        if (fake->layout.class_field_count >= 0) {
            memcpy(records + 12UL * i, (uint16_t[]){ access, 2 * i, 2 * i + 1, 0, offset << 2 | 1, 0 }, 12);
        } else { // each number is stored plus 1, and the flags announce a sixth
            memcpy(records + 2 + 6UL * i, (uint8_t[]){ 2 * i + 1, 2 * i + 2, offset + 1, access + 1, 4 + 1, 9 }, 6);
            records[0] = i + 2;
        }
        char name[128];
        snprintf(name, sizeof(name), "%s.%.*s", class, (int)length - 1, fields + 1);
        map__put_number(&fake->offsets, key_of(name), offset << 8 | *fields);
        klass->layout += access ? 0 : WORD;
        fields += length;
    }
    if (fake->layout.class_field_count < 0) {
        records[0] += records[0] == 0;
        records[1] = 1;
    }
}

uint64_t fake_heap__class(struct fake_heap *fake, const char *name, const char *super, const char *fields, bool is_boot)
{
    uint64_t address = fake_heap__allocate(fake, sizeof(struct klass));
    map__put_number(&fake->classes, key_of(name), address);
    struct klass *klass = (struct klass *)at(fake, address);
    *klass = (struct klass){
        .name = symbol(fake, name, strlen(name)),
        .super = super ? map__number(&fake->classes, key_of(super)) : 0,
        .layout = super ? klass_of(fake, super)->layout : HEADER_BYTES,
        .loader = is_boot ? fake->loader : 1,
        .state = 1,
    };
    add_fields(fake, klass, name, fields);
    if (strchr(fields, '$'))
        klass->mirror = word_with(fake, instance(fake, "java/lang/Class", 128));
    if (name[0] == '[')
        klass->layout =
            1U << 31 | HEADER_BYTES << 16 | (name[1] == 'B' ? 0 : fake->layout.format.reference_bytes / 4 + 1);
    if (is_boot) {
        memcpy(&klass->next, at(fake, fake->loader), WORD);
        fake_heap__write(fake, fake->loader, address, WORD);
    }
    return address;
}

void fake_heap__rename_class(struct fake_heap *fake, uint64_t klass, const char *name)
{
    ((struct klass *)at(fake, klass))->name = symbol(fake, name, strlen(name));
}

static void write_reference(struct fake_heap *fake, uint64_t address, uint64_t object)
{
    size_t size = fake->layout.format.reference_bytes;
    fake_heap__write(fake, address, size == WORD || !object ? object : (object - FAKE_HEAP_BASE) / WORD, size);
}

void fake_heap__set(struct fake_heap *fake, uint64_t object, const char *field, uint64_t value)
{
    if (!object) {
        char class[128];
        snprintf(class, sizeof(class), "%.*s", (int)strcspn(field, "."), field);
        memcpy(&object, at(fake, klass_of(fake, class)->mirror), WORD);
    }
    uint64_t place = map__number(&fake->offsets, key_of(field));
    if ((char)place == 'L')
        write_reference(fake, object + (place >> 8), value);
    else
        fake_heap__write(fake, object + (place >> 8), value, WORD);
}

uint64_t fake_heap__array(struct fake_heap *fake, uint32_t length)
{
    uint64_t array = instance(fake, "[Ljava/lang/Object;", HEADER_BYTES + length * fake->layout.format.reference_bytes);
    fake_heap__write(fake, array + fake->layout.format.length_offset, length, 4);
    return array;
}

void fake_heap__set_element(struct fake_heap *fake, uint64_t array, uint64_t index, uint64_t object)
{
    write_reference(fake, array + HEADER_BYTES + index * fake->layout.format.reference_bytes, object);
}

uint64_t fake_heap__string(struct fake_heap *fake, const char *bytes, size_t size, bool is_utf16)
{
    uint64_t string = fake_heap__object(fake, "java/lang/String"), value = instance(fake, "[B", HEADER_BYTES + size);
    fake_heap__write(fake, value + fake->layout.format.length_offset, size, 4);
    memcpy(at(fake, value + HEADER_BYTES), bytes, size);
    fake_heap__set(fake, string, "java/lang/String.value", value);
    fake_heap__set(fake, string, "java/lang/String.coder", is_utf16);
    return string;
}

uint64_t fake_heap__virtual_thread(struct fake_heap *fake, uint32_t id)
{
    uint64_t thread = fake_heap__object(fake, "java/lang/VirtualThread"), node = fake_heap__object(fake, MAP "$Node");
    uint64_t continuation = fake_heap__object(fake, "jdk/internal/vm/Continuation");
    uint64_t chunk = fake_heap__object(fake, "jdk/internal/vm/StackChunk");
    fake_heap__allocate(fake, (size_t)4 * WORD);
    fake_heap__set(fake, chunk, "jdk/internal/vm/StackChunk.sp", 2);
    fake_heap__set(fake, chunk, "jdk/internal/vm/StackChunk.bottom", 4);
    fake_heap__set(fake, continuation, "jdk/internal/vm/Continuation.tail", chunk);
    fake_heap__set(fake, thread, "java/lang/VirtualThread.cont", continuation);
    fake_heap__set(fake, thread, "java/lang/VirtualThread.state", 4);
    fake_heap__set(fake, thread, "java/lang/Thread.tid", id);
    fake_heap__set(fake, node, MAP "$Node.key", thread);
    fake_heap__set_element(fake, fake->virtual_threads, id % BINS, node);
    return thread;
}

static void add_class_library(struct fake_heap *fake)
{
    static const char *const classes[][2] = {
        { "java/lang/Class", "" },
        { "java/lang/String", "Lvalue Bcoder" },
        { "[B", "" },
        { "[Ljava/lang/Object;", "" },
        { "java/lang/Thread", "Jtid Lname Jeetop Lcont LheadStackableScopes LthreadLocals" },
        { "jdk/internal/vm/Continuation", "Lparent Ltail" },
        { "jdk/internal/vm/StackChunk", "Lparent Isp Ibottom" },
        { MAP, "Ltable JbaseCount LcounterCells" },
        { MAP "$Node", "Lkey Lnext" },
        { MAP "$KeySetView", "Lmap" },
        { CONTAINERS, "$LCONTAINER_REGISTRY" },
        { ROOT, "$LVTHREADS" },
    };
    fake_heap__class(fake, "java/lang/Object", NULL, "", true);
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        fake_heap__class(fake, classes[i][0], "java/lang/Object", classes[i][1], true);
    fake_heap__class(fake, "java/lang/VirtualThread", "java/lang/Thread", "Lcont Istate $LVTHREAD_SCOPE $IPARKED",
                     true);
    fake_heap__set(fake, 0, "java/lang/VirtualThread.VTHREAD_SCOPE", fake_heap__object(fake, "java/lang/Object"));
    fake_heap__set(fake, 0, "java/lang/VirtualThread.PARKED", 4);
    fake->layout.static_string_class =
        (int64_t)word_with(fake, map__number(&fake->classes, key_of("java/lang/String")));

    uint64_t set = fake_heap__object(fake, MAP "$KeySetView"), map = fake_heap__object(fake, MAP);
    fake_heap__set(fake, 0, ROOT ".VTHREADS", set);
    fake_heap__set(fake, set, MAP "$KeySetView.map", map);
    fake_heap__set(fake, map, MAP ".baseCount", BINS / 2);
    fake->virtual_threads = fake_heap__array(fake, BINS);
    fake_heap__set(fake, map, MAP ".table", fake->virtual_threads);
}

struct fake_heap *fake_heap__new(int release, enum load_barrier barrier)
{
    struct fake_heap *fake = mem_new(struct fake_heap);
    *fake =
        (struct fake_heap){ mem_zeroed(FAKE_HEAP_BYTES, 1), WORD, { read_memory, fake }, .remote = remote_mem__new() };
    fake->loader = fake_heap__allocate(fake, 2UL * WORD); // its first class, and the next loader
#define KLASS(member) offsetof(struct klass, member)
    fake->layout = (struct heap_layout){
        .class_name = KLASS(name),
        .class_super = KLASS(super),
        .class_layout = KLASS(layout),
        .class_mirror = KLASS(mirror),
        .class_loader = KLASS(loader),
        .class_next = KLASS(next),
        .class_state = KLASS(state),
        .class_pool = KLASS(pool),
        .class_fields = KLASS(fields),
        .class_field_count = release < 21 ? (int64_t)KLASS(field_count) : -1,
        .static_loaders = (int64_t)word_with(fake, fake->loader),
        .loader_next = WORD,
        .symbol_body = 2,
        .thread_mounted = WORD,
        .release = release,
        .field_flags_with_number = 4,
        .gc_count = word_with(fake, 0),
        .format = { .base = FAKE_HEAP_BASE,
                    .klass_base = FAKE_HEAP_BASE,
                    .gc_active = word_with(fake, 0),
                    .barrier = barrier,
                    .reference_bytes = release < 21 ? WORD : 4,
                    .shift = 3,
                    .klass_offset = WORD,
                    .klass_bytes = 4,
                    .klass_shift = 3,
                    .length_offset = 12 },
    };
    add_class_library(fake);
    fake->jvm.heap = java_heap__new(&fake->layout, &fake->memory, fake->remote);
    const char *missing = NULL;
    if (!java_offsets__find(&fake->jvm.jvm_offsets.java, fake->jvm.heap, &missing))
        abort();
    return fake;
}

void fake_heap__free(struct fake_heap *fake)
{
    java_heap__free(fake->jvm.heap);
    remote_mem__free(fake->remote);
    map__free(&fake->classes);
    map__free(&fake->offsets);
    free(fake->bytes);
    free(fake);
}
