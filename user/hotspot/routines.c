#include "hotspot/routines.h"

#include <ctype.h>

#include "base/text.h"

#define MOST_ROUTINES 4096
#define MOST_STATIC_BYTES (2 * MIB)
#define LIBJVM_MOST_BYTES (32 * MIB)
#define ADDRESS_BITS 48
#define MOST_ODD_STUBS 8
#define SEARCH_BATCH 128

// A StubCodeDesc. JDK 8 has an index before the addresses.
enum { DESC_NEXT, DESC_GROUP, DESC_NAME, DESC_START, DESC_WORDS = DESC_START + 3 };

typedef ARRAY(struct routine) routine_list;

struct routines {
    struct vm *vm;
    uint64_t first_static, last_static;
    bool searched;
    uint64_t list; // the variable that points to the newest StubCodeDesc
    uint64_t newest;
    routine_list stubs, codelets;
};

struct routines *routines__new(struct vm *vm, const struct vmstructs *structs)
{
    struct routines *routines = mem_new(struct routines);
    *routines = (struct routines){ vm, structs->first_static, structs->last_static, .searched = false };
    return routines;
}

void routines__free(struct routines *routines)
{
    if (!routines)
        return;
    array__free(&routines->stubs);
    array__free(&routines->codelets);
    free(routines);
}

static const uint64_t *addresses_of(const uint64_t desc[DESC_WORDS])
{
    return &desc[DESC_START + ((uint32_t)desc[DESC_START] < MOST_ROUTINES &&
                               desc[DESC_START + 2] > desc[DESC_START + 1] &&
                               desc[DESC_START + 2] - desc[DESC_START + 1] < MIB)];
}

// The newest stubs may be of any group, such as VM_Version_Ext on JDK 11, but one of the usual groups soon follows.
static bool heads_list(const struct routines *routines, uint64_t desc[DESC_WORDS])
{
    for (int i = 0; i < MOST_ODD_STUBS; i++) {
        char group[16];
        const uint64_t *addresses = addresses_of(desc);
        bool being_made = i == 0 && addresses[0] && !addresses[1];
        if (!desc[DESC_NEXT] || (!being_made && (addresses[1] <= addresses[0] || addresses[1] - addresses[0] >= MIB)))
            return false;
        pages__string(routines->vm->pages, desc[DESC_GROUP], group, sizeof(group));
        if (!being_made && (strcmp(group, "StubRoutines") == 0 || text_starts_with(group, "MethodHandle")))
            return true;
        if (!isalpha((unsigned char)group[0]) ||
            !pages__read(routines->vm->pages, desc[DESC_NEXT], desc, DESC_WORDS * sizeof(*desc)))
            return false;
    }
    return false;
}

// The JVM keeps a list of its stubs for its crash reports, but neither VMStructs nor a stripped libjvm says where.
// So this looks through libjvm's variables for the one that points to such a record.
static uint64_t search_for_list(const struct routines *routines)
{
    const struct memory *memory = routines->vm->history.memory;
    // From the top, where the zeroed variables are. Lower down are megabytes of tables.
    uint64_t end = routines->last_static / WORD * WORD, address = end;
    uint64_t lowest =
        end - routines->first_static < MOST_STATIC_BYTES ? routines->first_static : end - MOST_STATIC_BYTES;
    while (address > lowest && address >= WORD) {
        uint64_t variables[SEARCH_BATCH], descs[SEARCH_BATCH][DESC_WORDS];
        struct memory_range ranges[SEARCH_BATCH];
        size_t count = 0;
        for (; address > lowest && address >= WORD && count < SEARCH_BATCH; address -= WORD) {
            uint64_t pointer = pages__word(routines->vm->pages, address);
            bool from_malloc = pointer > UINT16_MAX && pointer >> ADDRESS_BITS == 0 && pointer % WORD == 0 &&
                               (pointer < end - LIBJVM_MOST_BYTES || pointer > end);
            if (!from_malloc)
                continue;
            variables[count] = address;
            ranges[count] = (struct memory_range){ pointer, descs[count], sizeof(descs[count]), false };
            count++;
        }
        memory->read(memory->context, ranges, count);
        for (size_t i = 0; i < count; i++) {
            if (ranges[i].ok && heads_list(routines, descs[i]))
                return variables[i];
        }
    }
    return 0;
}

// "Stub Generator dsin_stub" and "dsin_stub (stub gen)" are what older releases call "dsin", so that a stub keeps its
// name across an upgrade. call_stub is "call_stub_stub" there.
static void remove_decoration(char *name)
{
    static const char prefix[] = "Stub Generator ", suffix[] = " (stub gen)", kind[] = "_stub";
    if (text_starts_with(name, prefix))
        memmove(name, name + strlen(prefix), strlen(name) - strlen(prefix) + 1);
    else if (text_ends_with(name, suffix))
        name[strlen(name) - strlen(suffix)] = '\0';
    else
        return;
    if (text_ends_with(name, kind))
        name[strlen(name) - strlen(kind)] = '\0';
}

static void add(routine_list *list, struct pages *pages, uint64_t start, uint64_t end, uint64_t name)
{
    struct routine routine = { .start = start, .end = end };
    remove_decoration(pages__string(pages, name, routine.name, sizeof(routine.name)));
    array__push(list, routine);
}

static const struct routine *find(const routine_list *list, uint64_t address)
{
    const struct routine *innermost = NULL;
    array__each (routine, list) {
        if (address >= routine->start && address < routine->end && (!innermost || routine->start > innermost->start))
            innermost = routine;
    }
    return innermost;
}

const struct routine *routines__stub(struct routines *routines, uint64_t address)
{
    struct pages *pages = routines->vm->pages;
    const struct routine *known = find(&routines->stubs, address);
    if (known)
        return known;
    if (!routines->searched)
        routines->list = search_for_list(routines);
    routines->searched = true;

    // The list grows, since the compiler's stubs are made when a compiler first runs.
    uint64_t newest = pages__word(pages, routines->list), desc[DESC_WORDS];
    if (!newest || newest == routines->newest)
        return NULL;
    routines->newest = newest;
    routines->stubs.count = 0;
    for (uint64_t next = newest;
         routines->stubs.count < MOST_ROUTINES && pages__read(pages, next, desc, sizeof(desc));) {
        const uint64_t *addresses = addresses_of(desc);
        if (!addresses[1])
            routines->newest = 0; // still being made
        add(&routines->stubs, pages, addresses[0], addresses[1], desc[DESC_NAME]);
        next = desc[DESC_NEXT];
    }
    return find(&routines->stubs, address);
}

const struct routine *routines__codelet(struct routines *routines, uint64_t address)
{
    const struct layout *layout = &routines->vm->layout;
    struct pages *pages = routines->vm->pages;
    if (routines->codelets.count == 0) {
        uint64_t queue = pages__word(pages, layout->static_interpreter);
        uint64_t start = pages__word(pages, queue + layout->queue_buffer);
        uint64_t end = start + pages__int(pages, queue + layout->queue_end);
        for (int32_t size; start < end && routines->codelets.count < MOST_ROUTINES; start += size) {
            size = pages__int(pages, start + layout->codelet_size);
            add(&routines->codelets, pages, start, start + size,
                pages__word(pages, start + layout->codelet_description));
        }
    }
    return find(&routines->codelets, address);
}
