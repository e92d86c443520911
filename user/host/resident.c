#include "host/resident.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "host/procfs.h"

// Bits of an entry of pagemap.
#define PAGE_EXCLUSIVE (1ULL << 56)
#define PAGE_OF_FILE (1ULL << 61)
#define PAGE_PRESENT (1ULL << 63)

#define MAX_MAPS_BYTES (64 * MIB)
#define MAX_COUNTED_BYTES (1024 * GIB) // a process can map far more than it could ever touch
#define MAX_GUARD_PAGES 8
#define ARENA_HEAP_BYTES (64 * MIB)
#define MAX_GUESSED_STACK (16 * MIB)

struct page_counts {
    uint64_t exclusive, shared, of_files;
};

struct scan {
    int pagemap;
    ARRAY(struct maps_line) mappings; // in order of address
    area_array pieces;                // the private memory that is in use, cut at the edges of the areas
    bool heap_is_shared;              // ZGC keeps its heap in a memfd
};

static struct page_counts count_pages(const struct scan *scan, uint64_t start, uint64_t end, struct page_counts sum)
{
    uint64_t entries[2048], page = getpagesize();
    for (uint64_t at = start / page; at < end / page;) {
        size_t wanted = MIN(end / page - at, COUNT_OF(entries));
        ssize_t size = pread(scan->pagemap, entries, wanted * sizeof(*entries), (off_t)(at * sizeof(*entries)));
        if (size < (ssize_t)sizeof(*entries))
            break;
        for (size_t i = 0; i < size / sizeof(*entries); i++, at++) {
            if (entries[i] & PAGE_PRESENT)
                *(entries[i] & PAGE_OF_FILE     ? &sum.of_files
                  : entries[i] & PAGE_EXCLUSIVE ? &sum.exclusive
                                                : &sum.shared) += page;
        }
    }
    return sum;
}

static bool has_guard(const struct scan *scan, const struct maps_line *mapping)
{
    const struct maps_line *below = mapping > scan->mappings.items ? mapping - 1 : NULL;
    return below && !below->readable && !below->inode && below->end == mapping->start && !mapping->inode;
}

static int by_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct maps_line *mapping = item;
    return (address >= mapping->end) - (address < mapping->start);
}

static const struct maps_line *mapping_at(const struct scan *scan, uint64_t address)
{
    return bsearch(&address, scan->mappings.items, scan->mappings.count, sizeof(struct maps_line), by_address);
}

// The kernel may merge a stack's mapping with whatever lies above it. But glibc keeps a thread's descriptor at the top
// of its stack, and tells the kernel where the list of robust mutexes in that descriptor is. musl does not, so there a
// stack is taken to be any small mapping above a guard.
static void add_stacks(const struct scan *scan, int process, area_array *areas)
{
    pid_array tids = { 0 };
    procfs_list(process, "task", &tids);
    uint64_t page = getpagesize();
    size_t before = areas->count;
    array__each (tid, &tids) {
        uint64_t list = 0;
        size_t size;
        syscall(SYS_get_robust_list, *tid, &list, &size);
        const struct maps_line *mapping = mapping_at(scan, list);
        if (mapping && has_guard(scan, mapping))
            array__push(areas, (struct memory_area){ mapping->start, roundup(list + 1, page), PART_STACKS });
    }
    bool must_guess = areas->count == before;
    array__each (mapping, &scan->mappings) {
        bool is_likely = has_guard(scan, mapping) && mapping[-1].end - mapping[-1].start <= MAX_GUARD_PAGES * page &&
                         mapping->end - mapping->start <= MAX_GUESSED_STACK;
        if ((must_guess && is_likely) || strcmp(mapping->path, "[stack]") == 0)
            array__push(areas, (struct memory_area){ mapping->start, mapping->end, PART_STACKS });
    }
    array__free(&tids);
}

static int by_start(const void *one, const void *other)
{
    const struct memory_area *a = one, *b = other;
    return (a->start > b->start) - (a->start < b->start);
}

// Explicit huge pages are no part of the resident set, and the code of libraries has no anonymous pages to speak of.
static bool may_have_anonymous_pages(const struct maps_line *mapping)
{
    return mapping->readable && !mapping->shared && !(mapping->executable && mapping->inode) &&
           !text_starts_with(mapping->path, "/anon_hugepage");
}

static void cut_into_pieces(struct scan *scan, const area_array *areas)
{
    const struct memory_area *area = areas->items, *last = areas->items + areas->count;
    array__each (mapping, &scan->mappings) {
        for (uint64_t at = mapping->start; may_have_anonymous_pages(mapping) && at < mapping->end;) {
            while (area < last && area->end <= at)
                area++;
            bool is_inside = area < last && area->start <= at;
            uint64_t end = MIN(mapping->end, is_inside ? area->end : area < last ? area->start : UINT64_MAX);
            array__push(&scan->pieces, (struct memory_area){ at, end, is_inside ? area->part : PART_OTHER });
            at = end;
        }
    }
}

static bool is_shared_heap(const struct maps_line *mapping)
{
    return text_starts_with(mapping->path, "/memfd:java_heap");
}

// ZGC's heap is what remains of the process's shared memory after this.
static uint64_t other_shared_memory(const struct scan *scan)
{
    static const char *const prefixes[] = { "/dev/shm/", "/dev/zero", "/SYSV", "/memfd:" };
    struct page_counts counts = { 0 };
    array__each (mapping, &scan->mappings) {
        for (size_t i = 0; i < COUNT_OF(prefixes) && mapping->readable && !is_shared_heap(mapping); i++) {
            if (text_starts_with(mapping->path, prefixes[i]) && mapping->end - mapping->start < MAX_COUNTED_BYTES)
                counts = count_pages(scan, mapping->start, mapping->end, counts);
        }
    }
    return counts.of_files;
}

// glibc's first arena is the program break. Each other one is made of aligned heaps, which are reserved to their end.
static bool is_arena(const struct scan *scan, const struct maps_line *mapping)
{
    const struct maps_line *above = mapping + 1 < scan->mappings.items + scan->mappings.count ? mapping + 1 : NULL;
    bool is_reserved = above && !above->readable && above->start == mapping->end &&
                       above->end >= roundup(mapping->end, ARENA_HEAP_BYTES);
    return strcmp(mapping->path, "[heap]") == 0 || (!mapping->inode && mapping->start % ARENA_HEAP_BYTES == 0 &&
                                                    (is_reserved || mapping->end % ARENA_HEAP_BYTES == 0));
}

static uint64_t count_arenas(const struct scan *scan)
{
    struct page_counts counts = { 0 };
    uint64_t counted = 0;
    array__each (piece, &scan->pieces) {
        const struct maps_line *mapping = mapping_at(scan, piece->start);
        if (piece->part == PART_OTHER && mapping && is_arena(scan, mapping) &&
            (counted += piece->end - piece->start) < MAX_COUNTED_BYTES)
            counts = count_pages(scan, piece->start, piece->end, counts);
    }
    return counts.exclusive;
}

static bool divide(const struct scan *scan, int process, uint64_t parts[PART_COUNT])
{
    uint64_t sizes[PART_COUNT] = { 0 }, to_count = 0;
    array__each (piece, &scan->pieces)
        sizes[piece->part] += piece->end - piece->start;
    enum memory_part rest = sizes[PART_HEAP] > sizes[PART_OTHER] ? PART_HEAP : PART_OTHER;
    for (enum memory_part part = 0; part < PART_COUNT; part++)
        to_count += part == rest ? 0 : sizes[part];
    if (to_count > MAX_COUNTED_BYTES)
        return false;

    struct page_counts counts[PART_COUNT] = { 0 };
    array__each (piece, &scan->pieces) {
        if (piece->part != rest)
            counts[piece->part] = count_pages(scan, piece->start, piece->end, counts[piece->part]);
    }
    uint64_t other_shared = scan->heap_is_shared ? other_shared_memory(scan) : 0;
    struct resident_totals totals = procfs_resident_totals(process);

    // A page that is not exclusive is normally the kernel's page of zeros, which is not resident. But the JVM has
    // written every page of its code, so if those are not exclusive, it shares its memory with a child that it forked.
    bool has_forked = counts[PART_CODE_CACHE].shared > counts[PART_CODE_CACHE].exclusive;
    uint64_t left = totals.anonymous;
    for (enum memory_part part = 0; part < PART_COUNT; part++) {
        parts[part] = MIN(counts[part].exclusive + (has_forked ? counts[part].shared : 0), left);
        left -= parts[part];
    }
    parts[rest] = left;
    uint64_t shared_heap = scan->heap_is_shared ? totals.shared - MIN(other_shared, totals.shared) : 0;
    parts[PART_HEAP] += shared_heap;
    parts[PART_FILES] = totals.files + totals.shared - shared_heap;
    return totals.anonymous;
}

bool resident_divide(int process, area_array *areas, uint64_t parts[PART_COUNT], uint64_t *arenas)
{
    SCOPED_FD pagemap = openat(process, "pagemap", O_RDONLY | O_CLOEXEC);
    struct scan scan = { .pagemap = pagemap };
    struct buffer maps = { 0 };
    bool is_read = pagemap >= 0 && file_read_at(process, "maps", MAX_MAPS_BYTES, &maps) == 0;
    for (char *rest = buffer__text(&maps); is_read && rest;) {
        struct maps_line mapping;
        if (!procfs_parse_mapping(strsep(&rest, "\n"), &mapping))
            continue;
        scan.heap_is_shared |= is_shared_heap(&mapping);
        array__push(&scan.mappings, mapping);
    }
    is_read &= scan.mappings.count > 0 && areas->count > 0;
    if (is_read) {
        add_stacks(&scan, process, areas);
        qsort(areas->items, areas->count, sizeof(*areas->items), by_start);
        cut_into_pieces(&scan, areas);
        is_read = divide(&scan, process, parts);
        if (is_read && arenas)
            *arenas = count_arenas(&scan);
    }
    array__free(&scan.pieces);
    array__free(&scan.mappings);
    buffer__free(&maps);
    return is_read;
}
