#include "otel/java_library.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "hotspot/loaded_classes.h"

// The agent has its own copy of the API, in the boot loader and under this prefix, and bridges the application's to it.
#define PACKAGE "io/opentelemetry/"
#define AGENT_PREFIX PACKAGE "javaagent/shaded/"

#define MAX_FOUND 64
#define MIN_INTERVAL_NS (20 * MILLISECOND)
#define INTERVAL_PER_LOADER_NS (500 * MICROSECOND) // a scan takes a microsecond or two for each
#define INTERVAL_PER_COST 10
#define STARTING_NS (2 * SECOND) // for this long after one class of the library, others are expected
#define NO_CLASS 1               // which no object has

enum role { STORAGE, CONTEXT, SPAN_KEY, ROOT_KEY, RECORDING_SPAN, PROPAGATED_SPAN, IDS, VIRTUAL_TASK, ROLE_COUNT };

static const char *const class_names[ROLE_COUNT] = {
    [STORAGE] = "context/ThreadLocalContextStorage",
    [CONTEXT] = "context/ArrayBasedContext",
    [SPAN_KEY] = "api/trace/SpanContextKey",
    [ROOT_KEY] = "instrumentation/api/instrumenter/LocalRootSpan",
    [RECORDING_SPAN] = "sdk/trace/SdkSpan",
    [PROPAGATED_SPAN] = "api/trace/PropagatedSpan",
    [IDS] = "api/internal/AutoValue_ImmutableSpanContext",
    [VIRTUAL_TASK] = "java/lang/VirtualThread$VThreadContinuation$1",
};

struct found_class {
    uint64_t klass, loader;
    enum role role;
    bool is_of_agent;
};

struct java_library {
    struct loaded_classes *loaded;
    ARRAY(struct found_class) found; // in the order of finding
    bool is_scanning, has_searched;
    bool is_outdated; // the layout is
    uint64_t scan_due_ns;
    uint64_t found_ns, resolved_ns;
    bool awaits_statics; // a class has not been initialized
    char missing[96];
};

struct java_library *java_library__new(void)
{
    struct java_library *library = mem_new(struct java_library);
    library->loaded = loaded_classes__new();
    return library;
}

void java_library__free(struct java_library *library)
{
    if (!library)
        return;
    loaded_classes__free(library->loaded);
    array__free(&library->found);
    free(library);
}

// Returns ROLE_COUNT for any other class.
static enum role role_of(const char *name)
{
    if (!text_starts_with(name, PACKAGE))
        return strcmp(name, class_names[VIRTUAL_TASK]) == 0 ? VIRTUAL_TASK : ROLE_COUNT;
    if (text_starts_with(name, AGENT_PREFIX))
        name += strlen(AGENT_PREFIX);
    if (text_starts_with(name, PACKAGE))
        name += strlen(PACKAGE);
    enum role role = 0;
    while (role < ROLE_COUNT && strcmp(name, class_names[role]) != 0)
        role++;
    return role;
}

static void take_class(void *context, uint64_t klass, uint64_t loader, const char *name)
{
    struct java_library *library = context;
    enum role role = role_of(name);
    if (role == ROLE_COUNT || library->found.count == MAX_FOUND)
        return;
    array__each (found, &library->found) {
        if (found->klass == klass && found->loader == loader && found->role == role)
            return;
    }
    array__push(&library->found, (struct found_class){ klass, loader, role, text_starts_with(name, AGENT_PREFIX) });
    library->is_outdated = true;
    library->found_ns = clock_now_ns();
}

static void forget_unloaded(struct java_library *library)
{
    size_t kept = 0;
    array__each (found, &library->found) {
        if (loaded_classes__has_loader(library->loaded, found->loader))
            library->found.items[kept++] = *found;
    }
    library->is_outdated |= kept < library->found.count;
    library->found.count = kept;
}

// One attempt at a layout, within a transaction.
struct resolving {
    struct java_library *library;
    struct java_heap *heap;
    struct span_layout layout;
    size_t storages, span_classes, ids_classes;
    bool has_agent, awaits_statics;
    char missing[96];
};

static const struct java_field *field_of(struct resolving *resolving, const struct java_class *class, const char *name,
                                         char type, bool is_static)
{
    const struct java_field *field = java_heap__field(resolving->heap, class, name);
    if (field && field->type == type && field->is_static == is_static && field->offset <= UINT16_MAX)
        return field;
    if (class && class->has_read_fields)
        snprintf(resolving->missing, sizeof(resolving->missing), "%s.%s", text_base_name(class->name), name);
    else
        java_heap__doubt(resolving->heap);
    return NULL;
}

static uint16_t offset_of(struct resolving *resolving, const struct java_class *class, const char *name, char type)
{
    const struct java_field *field = field_of(resolving, class, name, type, false);
    return field ? field->offset : 0;
}

// NULL if the class has been freed, as the copy is that a redefinition works on.
static const struct java_class *class_of(const struct resolving *resolving, const struct found_class *found)
{
    const struct java_class *class = java_classes__at(java_heap__classes(resolving->heap), found->klass);
    return class && class->loader == found->loader && role_of(class->name) == found->role ? class : NULL;
}

static uint64_t mirror_root(const struct resolving *resolving, const struct java_class *class)
{
    const struct heap_layout *layout = java_heap__layout(resolving->heap);
    uint64_t address = class->address + layout->class_mirror;
    return layout->release >= JDK_MIRROR_HANDLE ? remote_mem__word(java_heap__remote(resolving->heap), address)
                                                : address;
}

// Returns the object in a static field, and tells where that field is. It is null until the class is initialized.
static uint64_t read_static(struct resolving *resolving, const struct java_class *class, const char *name,
                            struct static_field *place)
{
    const struct java_field *field = field_of(resolving, class, name, 'L', true);
    *place = (struct static_field){ mirror_root(resolving, class), field ? field->offset : 0 };
    bool has_mirror = field && place->mirror && java_heap__root(resolving->heap, place->mirror);
    uint64_t object = has_mirror ? java_heap__static_reference(resolving->heap, class, name) : 0;
    resolving->awaits_statics |= field && !object;
    return object;
}

// A key belongs to the copy of the library that its class is of.
static struct static_field find_key(struct resolving *resolving, const struct found_class *storage, enum role role)
{
    array__each (found, &resolving->library->found) {
        const struct java_class *class =
            found->role == role && found->is_of_agent == storage->is_of_agent ? class_of(resolving, found) : NULL;
        struct static_field place;
        const struct java_class *key_class =
            class ? java_heap__class_of(resolving->heap, read_static(resolving, class, "KEY", &place)) : NULL;
        if (key_class && key_class->loader == storage->loader)
            return place;
    }
    return (struct static_field){ 0 };
}

static void add_thread_fields(struct resolving *resolving, uint64_t thread_local)
{
    struct java_heap *heap = resolving->heap;
    struct span_layout *layout = &resolving->layout;
    const struct java_class *entry = java_heap__boot_class(heap, "java/lang/ThreadLocal$ThreadLocalMap$Entry");
    const struct java_class *map = java_heap__boot_class(heap, "java/lang/ThreadLocal$ThreadLocalMap");
    layout->thread_locals = offset_of(resolving, java_heap__boot_class(heap, "java/lang/Thread"), "threadLocals", 'L');
    layout->map_table = offset_of(resolving, map, "table", 'L');
    layout->entry_key = offset_of(resolving, entry, "referent", 'L');
    layout->entry_value = offset_of(resolving, entry, "value", 'L');
    layout->key_hash = offset_of(resolving, java_heap__class_of(heap, thread_local), "threadLocalHashCode", 'I');
    const struct java_class *string = java_heap__boot_class(heap, "java/lang/String");
    layout->string_klass = string ? string->address : 0;
}

static void add_storage(struct resolving *resolving, const struct found_class *found, const struct java_class *class)
{
    struct static_field place;
    uint64_t thread_local = read_static(resolving, class, "THREAD_LOCAL_STORAGE", &place);
    if (!thread_local || resolving->storages == MAX_STORAGES)
        return;
    add_thread_fields(resolving, thread_local);
    if (resolving->missing[0])
        return;
    struct context_storage *storage = &resolving->layout.storages[resolving->storages++];
    *storage = (struct context_storage){
        .context_klass = NO_CLASS,
        .hash = java_heap__number(resolving->heap, thread_local, "threadLocalHashCode"),
        .span_key = find_key(resolving, found, SPAN_KEY),
        .root_key = find_key(resolving, found, ROOT_KEY),
    };
    array__each (other, &resolving->library->found) {
        bool is_its_own =
            other->role == CONTEXT && other->loader == found->loader && other->is_of_agent == found->is_of_agent;
        const struct java_class *context = is_its_own ? class_of(resolving, other) : NULL;
        if (context) {
            storage->context_klass = context->address;
            storage->entries = offset_of(resolving, context, "entries", 'L');
        }
    }
}

// Without these fields only a few samples lack their span, so they are not required.
static void add_virtual_task(struct resolving *resolving, const struct java_class *class)
{
    struct java_heap *heap = resolving->heap;
    const struct java_field *continuation =
        java_heap__field(heap, java_heap__boot_class(heap, "java/lang/Thread"), "cont");
    const struct java_field *task =
        java_heap__field(heap, java_heap__boot_class(heap, "jdk/internal/vm/Continuation"), "target");
    const struct java_field *thread = java_heap__field(heap, class, "val$vthread");
    if (!continuation || !task || !thread)
        return;
    resolving->layout.carrier_continuation = continuation->offset;
    resolving->layout.continuation_task = task->offset;
    resolving->layout.task_thread = thread->offset;
    resolving->layout.task_klass = class->address;
}

static void add_class(struct resolving *resolving, const struct found_class *found)
{
    const struct java_class *class = class_of(resolving, found);
    struct span_layout *layout = &resolving->layout;
    if (!class)
        return;
    if (found->role == STORAGE) {
        add_storage(resolving, found, class);
    } else if (found->role == VIRTUAL_TASK) {
        add_virtual_task(resolving, class);
    } else if (found->role == RECORDING_SPAN && resolving->span_classes < MAX_SPAN_CLASSES) {
        layout->span_classes[resolving->span_classes++] = (struct span_class){
            class->address, offset_of(resolving, class, "context", 'L'), offset_of(resolving, class, "name", 'L'),
            offset_of(resolving, class, "parentSpanContext", 'L'), offset_of(resolving, class, "endEpochNanos", 'J')
        };
    } else if (found->role == PROPAGATED_SPAN && resolving->span_classes < MAX_SPAN_CLASSES) {
        layout->span_classes[resolving->span_classes++] =
            (struct span_class){ class->address, .ids = offset_of(resolving, class, "spanContext", 'L') };
    } else if (found->role == IDS && resolving->ids_classes < MAX_STORAGES) {
        layout->ids_classes[resolving->ids_classes++] =
            (struct ids_class){ class->address, offset_of(resolving, class, "traceId", 'L'),
                                offset_of(resolving, class, "spanId", 'L'), offset_of(resolving, class, "remote", 'Z'),
                                offset_of(resolving, class, "valid", 'Z') };
    }
}

static struct span_layout layout_of_jvm(const struct jvm *jvm)
{
    const struct jvm_offsets *offsets = &jvm->jvm_offsets;
    return (struct span_layout){
        .oops = offsets->oops,
        .gc_count = java_heap__layout(jvm->heap)->gc_count,
        .thread_slot = offsets->thread_slot,
        .thread_object = offsets->thread_object,
        .thread_object_is_handle = offsets->thread_object_is_handle,
        .mounted_thread = offsets->java.mounted_thread,
        .continuation = offsets->thread_offsets[JVM_CONTINUATION_WORD],
        .thread_address = offsets->java.thread_address,
        .string_value = offsets->java.string_value,
        .string_coder = offsets->java.string_coder,
        .string_data = offsets->java.string_data,
        .array_data = roundup(offsets->java.string_data, offsets->oops.reference_bytes),
    };
}

static void resolve(struct java_library *library, struct jvm *jvm, struct span_layout *layout)
{
    struct resolving resolving = { .library = library, .heap = jvm->heap, .layout = layout_of_jvm(jvm) };
    array__each (found, &library->found)
        resolving.has_agent |= found->role == STORAGE && found->is_of_agent;
    java_heap__begin(jvm->heap);
    // Beside the agent, the application's copy of the API holds no context. Where there is no room for all copies, as
    // after many redeployments, the newest count.
    for (size_t i = library->found.count; i-- > 0;) {
        const struct found_class *found = &library->found.items[i];
        if (!resolving.has_agent || found->is_of_agent || found->role == RECORDING_SPAN || found->role == VIRTUAL_TASK)
            add_class(&resolving, found);
    }
    if (!java_heap__end(jvm->heap))
        return;
    library->is_outdated = false;
    library->awaits_statics = resolving.awaits_statics;
    memcpy(library->missing, resolving.missing, sizeof(library->missing));
    if (resolving.missing[0] || !resolving.storages)
        resolving.layout = (struct span_layout){ 0 };
    resolving.layout.thread_context = layout->thread_context;
    resolving.layout.exec_count = layout->exec_count;
    *layout = resolving.layout;
}

static void scan(struct java_library *library, struct jvm *jvm)
{
    uint64_t start_ns = clock_now_ns();
    if (loaded_classes__may_have_grown(library->loaded, jvm)) {
        library->is_scanning = !loaded_classes__scan(library->loaded, jvm, (struct class_sink){ take_class, library });
        forget_unloaded(library);
    }
    // Each class is read once however often the loaders are, so it is their number that sets the pace.
    uint64_t interval_ns = MIN(loaded_classes__loader_count(library->loaded) * INTERVAL_PER_LOADER_NS, SECOND);
    if (library->is_scanning || start_ns < library->found_ns + STARTING_NS)
        interval_ns = 0;
    interval_ns = MAX(interval_ns, INTERVAL_PER_COST * (clock_now_ns() - start_ns));
    library->scan_due_ns = start_ns + (library->is_scanning ? interval_ns : MAX(interval_ns, MIN_INTERVAL_NS));
}

bool java_library__poll(struct java_library *library, struct jvm *jvm, struct span_layout *layout, bool is_urgent,
                        uint64_t now_ns)
{
    if (is_urgent || now_ns >= library->scan_due_ns)
        scan(library, jvm);
    // A class is nearly always initialized as soon as it is loaded, or never.
    uint64_t pause_ns = MIN(now_ns - MIN(library->found_ns, now_ns), SECOND) / 2;
    if (library->is_outdated || (library->awaits_statics && now_ns >= library->resolved_ns + pause_ns)) {
        library->resolved_ns = now_ns;
        resolve(library, jvm, layout);
    }
    library->has_searched |= !library->is_scanning && !library->is_outdated;
    return library->is_scanning || library->is_outdated;
}

bool java_library__has_searched(const struct java_library *library)
{
    return library->has_searched;
}

const char *java_library__missing_field(const struct java_library *library)
{
    return library->missing[0] ? library->missing : NULL;
}

bool java_library__is_foreign(struct jvm *jvm, uint64_t klass, char *name, size_t capacity)
{
    java_heap__begin(jvm->heap);
    const struct java_class *class = java_heap__class_at(jvm->heap, klass);
    if (!class || role_of(class->name) != ROLE_COUNT)
        return false;
    snprintf(name, capacity, "%s", class->name);
    return true;
}
