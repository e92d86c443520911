#include "hotspot/stubs.h"

#include <ctype.h>

#include "base/text.h"

#define MAX_STUBS 4096
#define MAX_STATIC_BYTES (2 * MIB)
#define MAX_LIBJVM_BYTES (32 * MIB)
#define ADDRESS_BITS 48
#define MAX_ODD_STUBS 8
#define SEARCH_BATCH 128

// The words of a StubCodeDesc. JDK 8 has an index before the addresses.
enum { DESC_NEXT, DESC_GROUP, DESC_NAME, DESC_START, DESC_WORDS = DESC_START + 3 };

typedef ARRAY(struct stub) stub_list;

struct stubs {
    struct vm *vm;
    uint64_t first_static, last_static;
    bool searched;
    uint64_t list; // the address of StubCodeDesc::_list, which points to the newest StubCodeDesc
    uint64_t newest;
    stub_list stubs, codelets;
};

struct stubs *stubs__new(struct vm *vm, const struct vmstructs *structs)
{
    struct stubs *stubs = mem_new(struct stubs);
    *stubs = (struct stubs){ vm, structs->first_static, structs->last_static, .searched = false };
    return stubs;
}

void stubs__free(struct stubs *stubs)
{
    if (!stubs)
        return;
    array__free(&stubs->stubs);
    array__free(&stubs->codelets);
    free(stubs);
}

static const uint64_t *addresses_of(const uint64_t desc[DESC_WORDS])
{
    return &desc[DESC_START + ((uint32_t)desc[DESC_START] < MAX_STUBS && desc[DESC_START + 2] > desc[DESC_START + 1] &&
                               desc[DESC_START + 2] - desc[DESC_START + 1] < MIB)];
}

// Whether `desc` looks like the head of the StubCodeDesc list. The newest stubs may be in any group, such as
// VM_Version_Ext on JDK 11, but one of the usual groups soon follows.
static bool is_list_head(const struct stubs *stubs, uint64_t desc[DESC_WORDS])
{
    for (int i = 0; i < MAX_ODD_STUBS; i++) {
        char group[16];
        const uint64_t *addresses = addresses_of(desc);
        bool in_progress = i == 0 && addresses[0] && !addresses[1];
        if (!desc[DESC_NEXT] || (!in_progress && (addresses[1] <= addresses[0] || addresses[1] - addresses[0] >= MIB)))
            return false;
        remote_mem__string(stubs->vm->remote, desc[DESC_GROUP], group, sizeof(group));
        if (!in_progress && (strcmp(group, "StubRoutines") == 0 || text_starts_with(group, "MethodHandle")))
            return true;
        if (!isalpha((unsigned char)group[0]) ||
            !remote_mem__read(stubs->vm->remote, desc[DESC_NEXT], desc, DESC_WORDS * sizeof(*desc)))
            return false;
    }
    return false;
}

// HotSpot keeps a list of StubCodeDescs for its crash reports, but neither VMStructs nor a stripped libjvm says where.
// So search libjvm's variables for the one that points to such a list.
static uint64_t search_for_list(const struct stubs *stubs)
{
    const struct memory *memory = stubs->vm->epochs.memory;
    // Search downwards from the top, where .bss is. Lower down are megabytes of tables.
    uint64_t end = stubs->last_static / WORD * WORD, address = end;
    uint64_t lowest = end - stubs->first_static < MAX_STATIC_BYTES ? stubs->first_static : end - MAX_STATIC_BYTES;
    while (address > lowest && address >= WORD) {
        uint64_t variables[SEARCH_BATCH], descs[SEARCH_BATCH][DESC_WORDS];
        struct memory_range ranges[SEARCH_BATCH];
        size_t count = 0;
        for (; address > lowest && address >= WORD && count < SEARCH_BATCH; address -= WORD) {
            uint64_t pointer = remote_mem__word(stubs->vm->remote, address);
            bool from_malloc = pointer > UINT16_MAX && pointer >> ADDRESS_BITS == 0 && pointer % WORD == 0 &&
                               (pointer < end - MAX_LIBJVM_BYTES || pointer > end);
            if (!from_malloc)
                continue;
            variables[count] = address;
            ranges[count] = (struct memory_range){ pointer, descs[count], sizeof(descs[count]), false };
            count++;
        }
        memory->read(memory->context, ranges, count);
        for (size_t i = 0; i < count; i++) {
            if (ranges[i].ok && is_list_head(stubs, descs[i]))
                return variables[i];
        }
    }
    return 0;
}

// Reduces "Stub Generator dsin_stub" and "dsin_stub (stub gen)" to "dsin", as older releases name it, so that a stub
// keeps its name across JDKs. In the newer releases, call_stub is "call_stub_stub".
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

static void add(stub_list *list, struct remote_mem *remote, uint64_t start, uint64_t end, uint64_t name)
{
    struct stub stub = { .start = start, .end = end };
    remove_decoration(remote_mem__string(remote, name, stub.name, sizeof(stub.name)));
    array__push(list, stub);
}

static const struct stub *find(const stub_list *list, uint64_t address)
{
    const struct stub *innermost = NULL;
    array__each (stub, list) {
        if (address >= stub->start && address < stub->end && (!innermost || stub->start > innermost->start))
            innermost = stub;
    }
    return innermost;
}

const struct stub *stubs__stub(struct stubs *stubs, uint64_t address)
{
    struct remote_mem *remote = stubs->vm->remote;
    const struct stub *known = find(&stubs->stubs, address);
    if (known)
        return known;
    if (!stubs->searched)
        stubs->list = search_for_list(stubs);
    stubs->searched = true;

    // Reread the list if it has grown: the compiler's stubs are generated only when a compiler first runs.
    uint64_t newest = remote_mem__word(remote, stubs->list), desc[DESC_WORDS];
    if (!newest || newest == stubs->newest)
        return NULL;
    stubs->newest = newest;
    stubs->stubs.count = 0;
    for (uint64_t next = newest;
         stubs->stubs.count < MAX_STUBS && remote_mem__read(remote, next, desc, sizeof(desc));) {
        const uint64_t *addresses = addresses_of(desc);
        if (!addresses[1])
            stubs->newest = 0; // this stub is still being generated, so read the list again next time
        add(&stubs->stubs, remote, addresses[0], addresses[1], desc[DESC_NAME]);
        next = desc[DESC_NEXT];
    }
    return find(&stubs->stubs, address);
}

const struct stub *stubs__codelet(struct stubs *stubs, uint64_t address)
{
    const struct vm_offsets *offsets = &stubs->vm->offsets;
    struct remote_mem *remote = stubs->vm->remote;
    if (stubs->codelets.count == 0) {
        uint64_t queue = remote_mem__word(remote, offsets->static_interpreter);
        uint64_t start = remote_mem__word(remote, queue + offsets->queue_buffer);
        uint64_t end = start + remote_mem__int(remote, queue + offsets->queue_end);
        for (int32_t size; start < end && stubs->codelets.count < MAX_STUBS; start += size) {
            size = remote_mem__int(remote, start + offsets->codelet_size);
            add(&stubs->codelets, remote, start, start + size,
                remote_mem__word(remote, start + offsets->codelet_description));
        }
    }
    return find(&stubs->codelets, address);
}
