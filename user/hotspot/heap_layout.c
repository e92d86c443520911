#include "hotspot/heap_layout.h"

#include <stdio.h>

#include "base/mem.h"

#define MARK_BYTES 8
#define COMPACT_KLASS_SHIFT 42 // a compact header is one word, whose top 22 bits are the class pointer
#define ZGC_11_INDEX_SHIFT 42
#define ZGC_INDEX_SHIFT 46
#define MAX_ZHEAP_BYTES (256 << 10)

struct member {
    size_t offset;
    bool is_required;
    const char *names[3];
};

#define DESCRIBE(member, is_required, ...) { offsetof(struct heap_layout, member), is_required, { __VA_ARGS__ } },
static const struct member members[] = { HEAP_LAYOUT_MEMBERS(DESCRIBE) };

// Returns the newest name of a required field that the JVM lacks, or NULL.
static const char *read_members(struct heap_layout *layout, const struct vmstructs *structs)
{
    for (const struct member *member = members; member < members + COUNT_OF(members); member++) {
        int64_t *value = (int64_t *)((char *)layout + member->offset);
        const char *name = NULL;
        *value = -1;
        for (size_t i = 0; i < COUNT_OF(member->names) && member->names[i] && *value < 0; i++)
            *value = vmstructs__find(structs, name = member->names[i]);
        if (*value < 0 && member->is_required)
            return name;
    }
    return layout->thread_next < 0 && (layout->list_length < 0 || layout->list_threads < 0) ? "ThreadsList::_threads"
                                                                                            : NULL;
}

// Looks up ZGC's fields. JDK 21 to 23 have two ZGCs, and the older one's names have an X for each Z.
struct zgc_names {
    const struct vmstructs *structs;
    char letter;
    bool is_missing;
};

static uint64_t zgc_find(struct zgc_names *names, const char *name)
{
    char spelled[96];
    snprintf(spelled, sizeof(spelled), "%s", name);
    for (char *letter = spelled; *letter; letter++) {
        if (*letter == 'Z')
            *letter = names->letter;
    }
    int64_t value = vmstructs__find(names->structs, spelled);
    names->is_missing |= value < 0;
    return value;
}

// VMStructs does not say where the generations' forwarding tables are. But both generations are members of ZHeap, and
// each starts with its number, pointers to the heap's page allocator and page table, and its forwarding table. That is
// a number of granules, followed by the array.
static void find_generations(struct zgc_format *zgc, struct zgc_names *names, struct remote_mem *remote, uint64_t heap)
{
    uint64_t allocator = heap + zgc_find(names, "ZHeap::_page_allocator");
    uint64_t pages = heap + zgc_find(names, "ZHeap::_page_table"), size = zgc_find(names, "ZHeap");
    for (uint64_t offset = 0; offset < size && offset < MAX_ZHEAP_BYTES; offset += WORD) {
        uint64_t words[5];
        if (remote_mem__read(remote, heap + offset, words, sizeof(words)) && (uint8_t)words[0] < 2 &&
            words[1] == allocator && words[2] == pages && words[3] - 1 <= zgc->offset_mask >> ZGC_GRANULE_SHIFT)
            zgc->forwardings[(uint8_t)words[0]] = words[4];
    }
    names->is_missing |= !zgc->forwardings[0] || !zgc->forwardings[1];
}

static bool read_zgc(struct oop_format *format, const struct vmstructs *structs, struct remote_mem *remote,
                     uint64_t collected_heap)
{
    struct zgc_format *zgc = &format->zgc;
    bool is_generational = vmstructs__find(structs, "ZGlobalsForVMStructs::_ZPointerLoadBadMask") >= 0;
    bool has_both = vmstructs__flag(structs, remote, "ZGenerational", &is_generational);
    struct zgc_names names = { structs, has_both && !is_generational ? 'X' : 'Z', false };
    uint64_t globals = remote_mem__word(remote, zgc_find(&names, "ZGlobalsForVMStructs::_instance_p"));
    uint64_t heap = collected_heap + zgc_find(&names, "ZCollectedHeap::_heap");
#define GLOBAL(name) remote_mem__word(remote, globals + zgc_find(&names, "ZGlobalsForVMStructs::" name))
    zgc->good_mask = is_generational ? GLOBAL("_ZPointerLoadGoodMask") : GLOBAL("_ZAddressGoodMask");
    zgc->bad_mask = is_generational ? GLOBAL("_ZPointerLoadBadMask") : GLOBAL("_ZAddressWeakBadMask");
    if (vmstructs__find(structs, "ZPage::_forwarding") >= 0) {
        format->barrier = BARRIER_ZGC_11;
        zgc->offset_mask = (1ULL << ZGC_11_INDEX_SHIFT) - 1;
        zgc->index_shift = ZGC_11_INDEX_SHIFT;
        zgc->empty = UINT64_MAX;
        zgc->forwardings[0] = remote_mem__word(remote, heap + zgc_find(&names, "ZHeap::_pagetable"));
        zgc->start = zgc_find(&names, "ZPage::_virtual");
        zgc->length = zgc_find(&names, "ZPage::_forwarding") + zgc_find(&names, "ZForwardingTable::_size");
        zgc->entries = zgc_find(&names, "ZPage::_forwarding") + zgc_find(&names, "ZForwardingTable::_table");
        return !names.is_missing;
    }

    format->barrier = is_generational ? BARRIER_ZGC_GENERATIONAL : BARRIER_ZGC;
    zgc->offset_mask = remote_mem__word(remote, GLOBAL("_ZAddressOffsetMask"));
    zgc->index_shift = ZGC_INDEX_SHIFT;
    zgc->offset_shift = 1; // the lowest bit marks an entry as used
    zgc->start = zgc_find(&names, "ZForwarding::_virtual");
    zgc->alignment = zgc_find(&names, "ZForwarding::_object_alignment_shift");
    zgc->length = zgc_find(&names, "ZForwarding::_entries");
    zgc->entries = zgc_find(&names, "ZForwarding"); // they follow the structure
    if (is_generational)
        find_generations(zgc, &names, remote, heap);
    else
        zgc->forwardings[0] = remote_mem__word(remote, heap + zgc_find(&names, "ZHeap::_forwarding_table") +
                                                           zgc_find(&names, "ZGranuleMapForForwarding::_map"));
    return !names.is_missing;
}

static void read_header_format(struct oop_format *format, const struct vmstructs *structs, struct remote_mem *remote)
{
    bool is_compressed = true; // the flag is gone in JDK 27
    vmstructs__flag(structs, remote, "UseCompressedClassPointers", &is_compressed);
    format->klass_bytes = is_compressed ? sizeof(uint32_t) : WORD;
    format->klass_offset = MARK_BYTES;
    if (vmstructs__flag_is_on(structs, remote, "UseCompactObjectHeaders")) {
        format->klass_offset = MARK_BYTES - sizeof(uint32_t);
        format->klass_low_bits = COMPACT_KLASS_SHIFT - 8 * format->klass_offset;
    }
    format->length_offset = format->klass_offset + format->klass_bytes;
}

// Returns the mask of one of a field's flags, or 0 if this JVM has no such flag.
static uint32_t field_flag(const struct vmstructs *structs, const char *flag)
{
    char name[64];
    snprintf(name, sizeof(name), "FieldInfo::FieldFlags::_ff_%s", flag);
    int64_t bit = vmstructs__find(structs, name);
    return bit >= 0 && bit < 32 ? 1U << bit : 0;
}

static void read_field_flags(struct heap_layout *layout, const struct vmstructs *structs)
{
    static const char *const with_number[] = { "initialized", "generic", "contended", "flat", "null_marker" };
    for (size_t i = 0; i < COUNT_OF(with_number); i++)
        layout->field_flags_with_number |= field_flag(structs, with_number[i]);
    layout->field_flag_flat = field_flag(structs, "flat");
}

int heap_layout__read(struct heap_layout *layout, const struct vmstructs *structs, int release,
                      struct remote_mem *remote, struct error *why_not)
{
    *layout = (struct heap_layout){ .release = release };
    const char *missing = read_members(layout, structs);
    if (missing)
        return error__set(why_not, ENOTSUP, "its VMStructs have no %s", missing);
    bool is_compressed;
    if (!vmstructs__flag(structs, remote, "UseCompressedOops", &is_compressed))
        return error__set(why_not, ENOTSUP, "it has no flag UseCompressedOops");

    uint64_t heap = remote_mem__word(remote, layout->static_heap);
    layout->gc_count = heap + layout->heap_gc_count;
    struct oop_format *format = &layout->format;
    *format = (struct oop_format){
        .base = remote_mem__word(remote, layout->static_base),
        .klass_base = remote_mem__word(remote, layout->static_klass_base),
        .gc_active = heap + layout->heap_gc_active,
        .barrier = vmstructs__flag_is_on(structs, remote, "UseShenandoahGC") ? BARRIER_SHENANDOAH : BARRIER_NONE,
        .reference_bytes = is_compressed ? sizeof(uint32_t) : WORD,
        .shift = remote_mem__int(remote, layout->static_shift),
        .klass_shift = remote_mem__int(remote, layout->static_klass_shift),
    };
    read_header_format(format, structs, remote);
    read_field_flags(layout, structs);
    if (layout->class_field_count < 0 && !field_flag(structs, "initialized"))
        return error__set(why_not, ENOTSUP, "its VMStructs have no FieldInfo::FieldFlags::_ff_initialized");
    if (vmstructs__flag_is_on(structs, remote, "UseZGC") && !read_zgc(format, structs, remote, heap))
        return error__set(why_not, ENOTSUP, "its ZGC keeps forwarding tables in a way that weft does not know");
    return 0;
}
