// HotSpot has a list of its loaders, and for each a list of classes. Both grow at the front.
#include "hotspot/loaded_classes.h"

#include "hotspot/perf_data.h"

#define MAX_LOADERS 65536 // up to JDK 14, each lambda has one
#define CLASSES_PER_SCAN 2048

// A class is known by its address together with that of its name, since a freed class's address is reused at once.
struct loader {
    uint64_t newest;       // the list has been scanned from this class to its end
    uint64_t next, target; // while a scan is under way: where it goes on, and what `newest` becomes after it
    uint64_t round;
};

struct loaded_classes {
    struct map loaders; // ClassLoaderData* -> struct loader
    uint64_t round;
    bool has_sought_counters, is_complete;
    uint64_t counters[2], count;
};

struct loaded_classes *loaded_classes__new(void)
{
    return mem_new(struct loaded_classes);
}

void loaded_classes__free(struct loaded_classes *loaded)
{
    if (!loaded)
        return;
    map__each (slot, &loaded->loaders)
        free(slot->value);
    map__free(&loaded->loaders);
    free(loaded);
}

// Returns the number of classes that were ever loaded, or 0 if that is unknown.
static uint64_t read_count(struct loaded_classes *loaded, struct jvm *jvm)
{
    static const char *const names[] = { "java.cls.loadedClasses", "java.cls.sharedLoadedClasses" };
    if (!loaded->has_sought_counters)
        java_heap__refresh(jvm->heap);
    for (size_t i = 0; i < COUNT_OF(names) && !loaded->has_sought_counters; i++)
        loaded->counters[i] = perf_data__find(&jvm->vm.offsets, java_heap__remote(jvm->heap), names[i]);
    loaded->has_sought_counters = true;
    if (!loaded->counters[0] || !loaded->counters[1])
        return 0;
    uint64_t counts[2] = { 0 };
    struct memory_range ranges[] = { { .address = loaded->counters[0], .into = &counts[0], .size = WORD },
                                     { .address = loaded->counters[1], .into = &counts[1], .size = WORD } };
    const struct memory *memory = jvm->vm.epochs.memory;
    memory->read(memory->context, ranges, COUNT_OF(ranges));
    return counts[0] + counts[1];
}

bool loaded_classes__may_have_grown(struct loaded_classes *loaded, struct jvm *jvm)
{
    return !loaded->is_complete || !loaded->count || read_count(loaded, jvm) != loaded->count;
}

// Returns whether it has come to the classes that it knew.
static bool scan_loader(struct java_heap *heap, uint64_t address, struct loader *loader, size_t *budget,
                        struct class_sink sink)
{
    const struct heap_layout *layout = java_heap__layout(heap);
    struct java_classes *classes = java_heap__classes(heap);
    struct remote_mem *remote = java_heap__remote(heap);
    if (!loader->next) {
        loader->next = java_classes__first(classes, address);
        loader->target = 0;
    }
    for (; loader->next; loader->next = java_classes__next(classes, loader->next), --*budget) {
        uint64_t klass = loader->next, identity = klass ^ remote_mem__word(remote, klass + layout->class_name) << 16;
        if (identity == loader->newest) {
            loader->target = loader->target ? loader->target : identity;
            break;
        }
        if (!*budget)
            return false;
        if (remote_mem__word(remote, klass + layout->class_loader) != address) { // it was freed, so start again
            loader->next = 0;
            return false;
        }
        // A class enters the list before it is whole, so the next scan must come this far again.
        char name[MAX_CLASS_NAME_BYTES];
        if (!java_classes__loaded_name(classes, klass, name)) {
            loader->target = 0;
            continue;
        }
        sink.take(sink.context, klass, address, name);
        loader->target = loader->target ? loader->target : identity;
    }
    loader->newest = loader->target;
    loader->next = 0;
    return true;
}

static bool is_present(const struct map_slot *slot, void *context)
{
    const struct loaded_classes *loaded = context;
    if (((const struct loader *)slot->value)->round == loaded->round)
        return true;
    free(slot->value);
    return false;
}

bool loaded_classes__scan(struct loaded_classes *loaded, struct jvm *jvm, struct class_sink sink)
{
    struct java_heap *heap = jvm->heap;
    const struct heap_layout *layout = java_heap__layout(heap);
    struct remote_mem *remote = java_heap__remote(heap);
    loaded->count = read_count(loaded, jvm);
    loaded->is_complete = true;
    loaded->round++;
    java_heap__refresh(heap);
    size_t budget = CLASSES_PER_SCAN;
    uint64_t address = 0;
    if (layout->static_loaders >= 0 && layout->loader_next >= 0 &&
        !remote_mem__read(remote, layout->static_loaders, &address, WORD))
        return loaded->is_complete = false;
    for (int i = 0; address && i < MAX_LOADERS; i++) {
        struct loader *loader = map__get(&loaded->loaders, address);
        if (!loader)
            map__put(&loaded->loaders, address, loader = mem_new(struct loader));
        if (loader->round == loaded->round)
            break;
        loader->round = loaded->round;
        loaded->is_complete &= budget && scan_loader(heap, address, loader, &budget, sink);
        if (!remote_mem__read(remote, address + layout->loader_next, &address, WORD))
            return loaded->is_complete = false;
    }
    map__filter(&loaded->loaders, is_present, loaded);
    return loaded->is_complete;
}

size_t loaded_classes__loader_count(const struct loaded_classes *loaded)
{
    return loaded->loaders.count;
}

bool loaded_classes__has_loader(const struct loaded_classes *loaded, uint64_t loader)
{
    return map__get(&loaded->loaders, loader);
}
