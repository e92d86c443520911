#include "hotspot/memory_areas.h"

#include <sys/param.h>

#include "base/mem.h"

#define MAX_CODE_HEAPS 8
#define MAX_READS 1000000 // in one walk, since a list that changes meanwhile may lead anywhere
#define MAX_BLOCKS 65536
#define MAX_STRUCT_BYTES 512   // of the start of a Klass or a ClassLoaderData, which has the fields that are needed
#define WALKS_PER_FULL_WALK 64 // which forgets the blocks that the JVM has given back

// From JDK 16 on (JEP 387), metaspace is reserved in aligned root chunks of at least 4 MiB. Before that its mappings
// had no alignment, and small blocks keep the error at their edges small.
#define JDK_ELASTIC_METASPACE 16
#define ROOT_CHUNK_BYTES (4 * MIB)
#define SMALL_BLOCK_BYTES (128 * KIB)

struct memory_areas {
    struct memory_area heap, code;
    uint64_t static_loaders, block_bytes;
    int64_t loader_next, loader_classes, loader_bytes; // `loader_classes` is -1 until it is known
    int64_t class_next, class_loader, class_layout, class_pool;

    struct map blocks;         // an address divided by `block_bytes` -> 1
    struct map newest_classes; // ClassLoaderData* -> the first Klass* of its list at the last walk
    unsigned walks;
};

static bool is_zgc(const struct jvm *jvm)
{
    uint32_t barrier = jvm->heap ? java_heap__format(jvm->heap)->barrier : BARRIER_NONE;
    return barrier != BARRIER_NONE && barrier != BARRIER_SHENANDOAH;
}

static struct memory_area page_aligned(uint64_t start, uint64_t end, enum memory_part part)
{
    return (struct memory_area){ start & ~(4 * KIB - 1), MAX(start, end) & ~(4 * KIB - 1), part };
}

struct memory_area jvm__heap_area(struct jvm *jvm)
{
    const struct vm_offsets *offsets = &jvm->vm.offsets;
    uint64_t heap = 0, region[2] = { 0 }; // a MemRegion: its start, and its size in words
    if (!is_zgc(jvm) && offsets->java_heap_reserved >= 0 &&
        memory__read(jvm->vm.epochs.memory, offsets->static_java_heap, &heap, sizeof(heap)))
        memory__read(jvm->vm.epochs.memory, heap + offsets->java_heap_reserved, region, sizeof(region));
    return page_aligned(region[0], region[0] + WORD * region[1], PART_HEAP);
}

// The code heaps are parts of one reservation.
static struct memory_area code_area(const struct vm_offsets *offsets, struct remote_mem *remote)
{
    uint64_t heaps = remote_mem__word(remote, offsets->static_code_heaps), start = UINT64_MAX, end = 0;
    int count = offsets->one_code_heap ? 1 : remote_mem__int(remote, heaps + offsets->array_length);
    for (int i = 0; i < MIN(count, MAX_CODE_HEAPS); i++) {
        uint64_t heap = heaps;
        if (!offsets->one_code_heap)
            heap = remote_mem__word(remote, remote_mem__word(remote, heaps + offsets->array_data) + WORD * i);
        start = MIN(start, remote_mem__word(remote, heap + offsets->heap_memory + offsets->space_low));
        end = MAX(end, remote_mem__word(remote, heap + offsets->heap_memory + offsets->space_high));
    }
    return page_aligned(start, end, PART_CODE_CACHE);
}

struct memory_areas *memory_areas__new(struct jvm *jvm)
{
    const struct vm_offsets *offsets = &jvm->vm.offsets;
    if (!jvm->heap || offsets->static_loaders < 0 || offsets->loader_next < 0)
        return NULL;
    const struct heap_layout *layout = java_heap__layout(jvm->heap);
    java_heap__begin(jvm->heap);
    struct memory_areas found = {
        .heap = jvm__heap_area(jvm),
        .code = code_area(offsets, java_heap__remote(jvm->heap)),
        .static_loaders = offsets->static_loaders,
        .block_bytes = offsets->release >= JDK_ELASTIC_METASPACE ? ROOT_CHUNK_BYTES : SMALL_BLOCK_BYTES,
        .loader_next = offsets->loader_next,
        .loader_classes = layout->loader_classes,
        .loader_bytes = MIN(layout->loader_bytes, MAX_STRUCT_BYTES),
        // JDK 8 does not export Klass::_next_link, which follows _next_sibling.
        .class_next = layout->class_next >= 0 ? layout->class_next : layout->class_sibling + WORD,
        .class_loader = layout->class_loader,
        .class_layout = layout->class_layout,
        .class_pool = layout->class_pool,
    };
    java_heap__end(jvm->heap); // a GC moves none of this
    bool is_whole = found.code.start && found.code.end > found.code.start && (found.heap.end || is_zgc(jvm));
    return is_whole ? mem_copy(&found, sizeof(found)) : NULL;
}

void memory_areas__free(struct memory_areas *areas)
{
    if (!areas)
        return;
    map__free(&areas->blocks);
    map__free(&areas->newest_classes);
    free(areas);
}

// A loader's classes lie side by side, so one read of a page serves several.
struct reader {
    const struct memory *memory;
    uint64_t page_address; // 0 if there is none
    uint8_t page[4 * KIB];
};

struct copy {
    uint8_t bytes[MAX_STRUCT_BYTES];
    size_t size;
};

static bool copy__read(struct copy *copy, struct reader *reader, uint64_t address, int64_t size)
{
    copy->size = MIN(size, MAX_STRUCT_BYTES);
    uint64_t offset = address % sizeof(reader->page), page = address - offset;
    if (offset + copy->size > sizeof(reader->page))
        return memory__read(reader->memory, address, copy->bytes, copy->size);
    if (page && page != reader->page_address)
        reader->page_address = memory__read(reader->memory, page, reader->page, sizeof(reader->page)) ? page : 0;
    memcpy(copy->bytes, reader->page + offset, copy->size);
    return page && reader->page_address;
}

static uint64_t copy__word(const struct copy *copy, int64_t offset)
{
    uint64_t word = 0;
    if (offset >= 0 && (size_t)offset + WORD <= copy->size)
        memcpy(&word, copy->bytes + offset, WORD);
    return word;
}

static bool read_class(const struct memory_areas *areas, struct reader *reader, uint64_t klass, uint64_t loader,
                       struct copy *class)
{
    int64_t size = MAX(MAX(areas->class_pool, areas->class_next), areas->class_loader) + WORD;
    return copy__read(class, reader, klass, size) && copy__word(class, areas->class_loader) == loader;
}

// JDK 8 does not export ClassLoaderData::_klasses. It is the field that points to a class of this very loader.
static void find_class_list(struct memory_areas *areas, struct reader *reader, uint64_t loader,
                            const struct copy *fields)
{
    struct copy class;
    for (int64_t offset = 0; areas->loader_classes < 0 && offset < areas->loader_bytes; offset += WORD) {
        if (read_class(areas, reader, copy__word(fields, offset), loader, &class) &&
            copy__word(&class, areas->class_pool) && (int32_t)copy__word(&class, areas->class_layout) > 0)
            areas->loader_classes = offset;
    }
}

static void mark(struct memory_areas *areas, uint64_t address)
{
    if (address && address < VMSTRUCTS_VALUE_LIMIT && areas->blocks.count < MAX_BLOCKS)
        map__put_number(&areas->blocks, address / areas->block_bytes, 1);
}

// A loader's newest class is the first of its list. Returns the number of classes read.
static size_t mark_new_classes(struct memory_areas *areas, struct reader *reader, uint64_t loader, uint64_t klass,
                               size_t max)
{
    uint64_t known = map__number(&areas->newest_classes, loader);
    if (klass)
        map__put_number(&areas->newest_classes, loader, klass);
    size_t count = 0;
    for (struct copy class; klass != known && count < max && read_class(areas, reader, klass, loader, &class);) {
        mark(areas, klass);
        if ((int32_t)copy__word(&class, areas->class_layout) > 0) // an array's class has no constant pool
            mark(areas, copy__word(&class, areas->class_pool));
        klass = copy__word(&class, areas->class_next);
        count++;
    }
    return count;
}

void memory_areas__list(struct memory_areas *areas, const struct memory *memory, area_array *into)
{
    if (areas->walks++ % WALKS_PER_FULL_WALK == 0 || areas->newest_classes.count > MAX_READS) {
        map__clear(&areas->blocks);
        map__clear(&areas->newest_classes);
    }
    struct reader *reader = &(struct reader){ .memory = memory };
    uint64_t loader = 0;
    size_t loaders = 0, classes = 0;
    memory__read(memory, areas->static_loaders, &loader, sizeof(loader));
    for (struct copy fields;
         ++loaders + classes < MAX_READS && copy__read(&fields, reader, loader, areas->loader_bytes);) {
        find_class_list(areas, reader, loader, &fields);
        classes += mark_new_classes(areas, reader, loader, copy__word(&fields, areas->loader_classes),
                                    MAX_READS - loaders - classes);
        loader = copy__word(&fields, areas->loader_next);
    }

    array__push(into, areas->heap);
    array__push(into, areas->code);
    map__each (block, &areas->blocks) {
        uint64_t start = block->key * areas->block_bytes;
        array__push(into, (struct memory_area){ start, start + areas->block_bytes, PART_METASPACE });
    }
}

void jvm__direct_bytes(struct jvm *jvm, uint64_t *bytes)
{
    struct java_heap *heap = jvm->heap;
    if (!heap)
        return;
    java_heap__begin(heap);
    const struct java_class *bits = java_heap__boot_class(heap, "java/nio/Bits");
    const char *field = java_heap__field(heap, bits, "RESERVED_MEMORY") ? "RESERVED_MEMORY" : "reservedMemory";
    int64_t reserved = bits ? java_heap__number(heap, java_heap__static_reference(heap, bits, field), "value") : 0;
    if (java_heap__end(heap) && reserved >= 0)
        *bytes = reserved;
}
