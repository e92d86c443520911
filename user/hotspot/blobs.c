#include "hotspot/blobs.h"

#include <string.h>

#include "base/text.h"
#include "hotspot/conventions.h"

#define MAX_HEAPS 8
#define MAX_HOPS 4096
#define MAX_FRAME_WORDS (1 << 20)
#define EARLY_BLOBS 2048
#define FREE_SEGMENT 0xff
#define TOP_TIER 4

// No counter shows when the sweeper (up to JDK 19) frees code, and a GC ends an epoch even if it frees none, so the
// epochs often cannot prove that a blob was there. The fallback is a heuristic, not a proof: running code must go
// through several sweeps, or a GC, before other code can take its place. So a blob is accepted if the sample is younger
// than this:
#define MAX_UNPROVEN_AGE_NS (250 * MILLISECOND)
// The limit if the blob's compilation had already been requested at the time of the sample:
#define MAX_UNPROVEN_AGE_OLD_CODE_NS (2 * SECOND)
// The limit while the JVM is seen to free code that was sampled less than MAX_UNPROVEN_AGE_NS ago:
#define MAX_UNPROVEN_AGE_CHURN_NS (20 * MILLISECOND)
#define CODE_CHURN_WINDOW_NS (5 * SECOND)

struct code_heap {
    uint64_t low, high, segment_map;
    uint32_t shift;
};

struct blob_range {
    uint64_t end;
    struct blob *blob;
};

struct blobs {
    struct vm *vm;
    struct code_heap heaps[MAX_HEAPS];
    size_t heap_count;
    ARRAY(struct blob_range) by_address; // sorted by address, without overlaps
    ARRAY(struct blob *) all;
    uint64_t churn_ns;
};

static void add_heap(struct blobs *blobs, uint64_t address)
{
    const struct vm_offsets *offsets = &blobs->vm->offsets;
    struct remote_mem *remote = blobs->vm->remote;
    blobs->heaps[blobs->heap_count++] = (struct code_heap){
        .low = remote_mem__word(remote, address + offsets->heap_memory + offsets->space_low),
        .high = remote_mem__word(remote, address + offsets->heap_memory + offsets->space_high),
        .segment_map = remote_mem__word(remote, address + offsets->heap_segment_map + offsets->space_low),
        .shift = remote_mem__int(remote, address + offsets->heap_segment_shift) & 31,
    };
}

struct blobs *blobs__new(struct vm *vm)
{
    struct blobs *blobs = mem_new(struct blobs);
    blobs->vm = vm;
    uint64_t heaps = remote_mem__word(vm->remote, vm->offsets.static_code_heaps);
    if (vm->offsets.one_code_heap) {
        add_heap(blobs, heaps);
        return blobs;
    }
    uint64_t items = remote_mem__word(vm->remote, heaps + vm->offsets.array_data);
    for (int i = 0; i < MAX_HEAPS && i < remote_mem__int(vm->remote, heaps + vm->offsets.array_length); i++)
        add_heap(blobs, remote_mem__word(vm->remote, items + WORD * i));
    return blobs;
}

void blobs__free(struct blobs *blobs)
{
    if (!blobs)
        return;
    array__each (blob, &blobs->all)
        free(*blob);
    array__free(&blobs->all);
    array__free(&blobs->by_address);
    free(blobs);
}

void blobs__trim(struct blobs *blobs)
{
    size_t kept = 0;
    array__each (range, &blobs->by_address) {
        if (range->blob->used)
            blobs->by_address.items[kept++] = *range;
    }
    blobs->by_address.count = kept;

    for (size_t i = blobs->all.count; i-- > 0;) {
        struct blob *blob = blobs->all.items[i];
        if (blob->used) {
            blob->used = false;
            continue;
        }
        free(blob);
        array__swap_remove(&blobs->all, i);
    }
}

static const struct code_heap *heap_of(const struct blobs *blobs, uint64_t address)
{
    for (const struct code_heap *heap = blobs->heaps; heap < blobs->heaps + blobs->heap_count; heap++) {
        if (address >= heap->low && address < heap->high)
            return heap;
    }
    return NULL;
}

bool blobs__contain(const struct blobs *blobs, uint64_t address)
{
    return heap_of(blobs, address);
}

// Finds the start of the HeapBlock that holds `address`, or 0. In the CodeHeap's segment map, each segment's byte says
// how many segments to hop back.
static uint64_t block_of(const struct blobs *blobs, uint64_t address)
{
    const struct code_heap *heap = heap_of(blobs, address);
    uint64_t segment = heap ? (address - heap->low) >> heap->shift : 0;
    for (int hops = 0; heap && hops < MAX_HOPS; hops++) {
        uint8_t back;
        if (!remote_mem__read(blobs->vm->remote, heap->segment_map + segment, &back, 1) || back == FREE_SEGMENT ||
            back > segment)
            break;
        if (back == 0)
            return heap->low + (segment << heap->shift);
        segment -= back;
    }
    return 0;
}

static enum blob_kind kind_of(const char *name)
{
    if (strcmp(name, "nmethod") == 0)
        return BLOB_COMPILED;
    if (strcmp(name, "native nmethod") == 0)
        return BLOB_NATIVE_METHOD;
    if (strcmp(name, "Interpreter") == 0)
        return BLOB_INTERPRETER;
    if (strstr(name, "adapters") || strcmp(name, "vtable chunks") == 0 || strcmp(name, "InlineCacheBuffer") == 0)
        return BLOB_ADAPTER;
    return strstr(name, "continuation") ? BLOB_CONTINUATION : BLOB_STUB;
}

static uint64_t at_offset(const struct vm *vm, uint64_t base, const struct blob *blob, int64_t field)
{
    return base + remote_mem__int(vm->remote, blob->address + field);
}

static uint64_t at_pointer_or_offset(const struct vm *vm, uint64_t base, const struct blob *blob, int64_t field)
{
    return vm->offsets.blob_pointers ? remote_mem__word(vm->remote, blob->address + field)
                                     : at_offset(vm, base, blob, field);
}

static void read_handlers(const struct vm *vm, struct blob *blob)
{
    const struct vm_offsets *offsets = &vm->offsets;
    uint64_t start = blob->address;
    if (vm_offsets__has(offsets, FEATURE_CALL_STUBS)) {
        blob->call_stubs = at_offset(vm, start, blob, offsets->nmethod_stubs);
        blob->handlers = at_offset(vm, start, blob, offsets->nmethod_handlers);
    }
    if (!vm_offsets__has(offsets, FEATURE_DEOPTIMIZED))
        return;
    blob->original_pc_offset = remote_mem__int(vm->remote, start + offsets->nmethod_original_pc);
    blob->deopt_handlers[0] = at_pointer_or_offset(vm, start, blob, offsets->nmethod_deopt);
    if (offsets->nmethod_handle_deopt >= 0) {
        blob->deopt_handlers[1] = at_pointer_or_offset(vm, start, blob, offsets->nmethod_handle_deopt);
    } else if (offsets->release >= JDK_DEOPT_ENTRY_AFTER_CALL) {
        // The handler's entry jumps back to its call. C2 code has no exception handler before that call.
        blob->deopt_handlers[1] = blob->deopt_handlers[0] - DEOPT_CALL_BYTES;
        if (blob->call_stubs && blob->handlers < blob->code)
            blob->handlers = blob->deopt_handlers[1];
    }
}

static void read_debug_info_addresses(const struct vm *vm, struct blob *blob)
{
    const struct vm_offsets *offsets = &vm->offsets;
    struct remote_mem *remote = vm->remote;
    uint64_t start = blob->address;
    bool outside = offsets->nmethod_immutable_data >= 0;
    uint64_t debug = outside ? remote_mem__word(remote, start + offsets->nmethod_immutable_data) : start;
    blob->descs = at_offset(vm, debug, blob, offsets->nmethod_descs);
    blob->descs_end = at_offset(vm, debug, blob, offsets->nmethod_descs_end);
    blob->scopes = at_pointer_or_offset(vm, debug, blob, offsets->nmethod_scopes);
    if (offsets->blob_mutable_data >= 0)
        blob->metadata = at_offset(vm, remote_mem__word(remote, start + offsets->blob_mutable_data), blob,
                                   offsets->nmethod_metadata);
    else if (outside)
        blob->metadata = blob->code_end + remote_mem__short(remote, start + offsets->nmethod_metadata);
    else
        blob->metadata = at_offset(vm, start, blob, offsets->nmethod_metadata);
}

static void read_method_parts(const struct vm *vm, struct blob *blob)
{
    const struct vm_offsets *offsets = &vm->offsets;
    bool has_id = offsets->nmethod_id >= 0;
    int64_t field = has_id ? offsets->nmethod_id : offsets->blob_frame_size;
    uint64_t value = guard__add(&blob->guard, vm->remote, offsets->block_bytes + field, sizeof(int32_t));
    blob->compile_id = has_id ? value : 0;
    blob->method = remote_mem__word(vm->remote, blob->address + offsets->nmethod_method);
    blob->by_c1 = vm_offsets__has(offsets, FEATURE_TIERS) &&
                  remote_mem__number(vm->remote, blob->address + offsets->nmethod_level, 1) < TOP_TIER;
    read_handlers(vm, blob);
    if (vm_offsets__has(offsets, FEATURE_INLINING))
        read_debug_info_addresses(vm, blob);
}

// Reads the CodeBlob in a HeapBlock and sets up its guard. Returns false if the block is free or holds no valid blob.
static bool read_blob(const struct vm *vm, uint64_t block, struct blob *blob)
{
    const struct vm_offsets *offsets = &vm->offsets;
    struct remote_mem *remote = vm->remote;
    *blob = (struct blob){ .address = block + offsets->block_bytes, .guard.address = block };
    if (!block || (offsets->block_used >= 0 && !guard__add(&blob->guard, remote, offsets->block_used, 1)))
        return false;
    uint64_t name = guard__add(&blob->guard, remote, offsets->block_bytes + offsets->blob_name, WORD);
    int64_t size_field = offsets->blob_size >= 0 ? offsets->blob_size : offsets->blob_data;
    uint64_t size = guard__add(&blob->guard, remote, offsets->block_bytes + size_field, sizeof(int32_t));
    blob->kind = kind_of(remote_mem__string(remote, name, blob->name, sizeof(blob->name)));
    blob->permanent = blob->kind == BLOB_INTERPRETER || text_starts_with(blob->name, "StubRoutines");
    blob->code = at_pointer_or_offset(vm, blob->address, blob, offsets->blob_code);
    blob->code_end = at_offset(vm, blob->address, blob, offsets->blob_data);

    // The field is a short in some releases and an int in others. No prologue needs more than the low 16 bits.
    int16_t complete = (int16_t)remote_mem__short(remote, blob->address + offsets->blob_frame_complete);
    blob->frame_complete = blob->code + (offsets->blob_frame_complete >= 0 && complete > 0 ? complete : 0);
    int32_t words = remote_mem__int(remote, blob->address + offsets->blob_frame_size);
    blob->frame_bytes = words > 0 && words < MAX_FRAME_WORDS ? words * WORD : 0;
    if (blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE_METHOD)
        read_method_parts(vm, blob);
    return blob->name[0] && blob->code > blob->address && blob->code < blob->code_end && size < INT32_MAX;
}

static bool same_blob(const struct blob *one, const struct blob *other)
{
    return !one->guard.changed && one->address == other->address &&
           memcmp(one->guard.fields, other->guard.fields, sizeof(one->guard.fields)) == 0;
}

// Whether to accept that a blob which is there now was there for the sample, when no earlier sample has seen it.
static bool existed_at(struct blobs *blobs, const struct blob *blob, const struct epoch_stamp *stamp)
{
    uint64_t now_ns = clock_now_ns();
    bool churning = blobs->churn_ns && now_ns - blobs->churn_ns < CODE_CHURN_WINDOW_NS;
    // Compile ids are assigned in order, so every id up to the count of finished compilations had been assigned by
    // then.
    bool is_earlier = blob->compile_id <= stamp->compilations;
    uint64_t max_age_ns = churning     ? MAX_UNPROVEN_AGE_CHURN_NS
                          : is_earlier ? MAX_UNPROVEN_AGE_OLD_CODE_NS
                                       : MAX_UNPROVEN_AGE_NS;
    return blob->permanent || now_ns - stamp->time_ns < max_age_ns ||
           same_epoch(epochs__now(&blobs->vm->epochs).code_epoch, stamp->code_epoch);
}

// Notes that a blob was freed. If it was sampled only just before, the JVM is replacing code quickly.
static void note_freed(struct blobs *blobs, const struct blob *blob)
{
    uint64_t now_ns = clock_now_ns();
    if (now_ns - blob->sampled_ns < MAX_UNPROVEN_AGE_NS)
        blobs->churn_ns = blobs->vm->epochs.churn_ns = now_ns;
}

bool blobs__revalidate(struct blobs *blobs, struct blob *blob, const struct epoch_stamp *stamp)
{
    struct vm *vm = blobs->vm;
    // An optimistic use in an earlier batch was validated at the end of that batch.
    if (blob->last_batch != vm->guards.batch && !blob->guard.changed && !vm->epochs.gone)
        blob->validated = blob->last;
    if (!guard__holds(&blob->guard, &vm->guards, &vm->epochs, true)) {
        note_freed(blobs, blob);
        return same_epoch(blob->validated.code_epoch, stamp->code_epoch);
    }
    if (vm->epochs.gone)
        return same_epoch(blob->validated.code_epoch, stamp->code_epoch) ||
               (int64_t)(stamp->time_ns - blob->validated.time_ns) < (int64_t)MAX_UNPROVEN_AGE_OLD_CODE_NS;
    if (stamp->time_ns < blob->first.time_ns)
        return existed_at(blobs, blob, stamp);

    // Compile ids are never reused, so a blob that was there both before and after the sample was there during it.
    blob->last = *stamp;
    blob->last_batch = vm->guards.batch;
    blob->sampled_ns = stamp->time_ns;
    if (blob->guard.checked_batch == vm->guards.batch)
        blob->validated = *stamp;
    return true;
}

// The index of the first blob that ends above `address`.
static size_t index_of(const struct blobs *blobs, uint64_t address)
{
    size_t low = 0;
    for (size_t high = blobs->by_address.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (blobs->by_address.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct blob *known_at(const struct blobs *blobs, uint64_t address)
{
    size_t index = index_of(blobs, address);
    struct blob *blob = index < blobs->by_address.count ? blobs->by_address.items[index].blob : NULL;
    return blob && address >= blob->code ? blob : NULL;
}

static void replace_overlapped(struct blobs *blobs, struct blob *blob)
{
    size_t first = index_of(blobs, blob->address), end = first;
    while (end < blobs->by_address.count && blobs->by_address.items[end].blob->address < blob->code_end)
        end++;
    size_t rest = blobs->by_address.count - end;
    array__reserve(&blobs->by_address, 1);
    memmove(&blobs->by_address.items[first + 1], &blobs->by_address.items[end], rest * sizeof(struct blob_range));
    blobs->by_address.items[first] = (struct blob_range){ blob->code_end, blob };
    blobs->by_address.count = first + 1 + rest;
}

enum lookup_result blobs__find(struct blobs *blobs, uint64_t address, const struct epoch_stamp *stamp,
                               struct blob **found)
{
    struct vm *vm = blobs->vm;
    struct blob fresh, *known = *found = known_at(blobs, address);
    if (known && (known->permanent || (vm->guards.caches_optimistically && !known->guard.changed)))
        return blobs__valid_at(blobs, known, stamp) ? RESULT_VALID : RESULT_STALE;

    if (!read_blob(vm, block_of(blobs, address), &fresh) || address < fresh.code || address >= fresh.code_end) {
        bool unchanged = same_epoch(epochs__now(&vm->epochs).code_epoch, stamp->code_epoch);
        return unchanged && !vm->offsets.has_sweeper ? RESULT_NONE : RESULT_STALE;
    }
    if (known && same_blob(known, &fresh)) {
        known->guard.checked_batch = vm->guards.batch;
        return blobs__valid_at(blobs, known, stamp) ? RESULT_VALID : RESULT_STALE;
    }
    if (known) {
        known->guard.changed = true;
        note_freed(blobs, known);
    }
    if (!existed_at(blobs, &fresh, stamp))
        return RESULT_STALE;

    fresh.first = fresh.last = fresh.validated = *stamp;
    fresh.sampled_ns = stamp->time_ns;
    fresh.generation = remote_mem__generation(vm->remote);
    fresh.batch = fresh.guard.checked_batch = vm->guards.batch;
    *found = mem_copy(&fresh, sizeof(fresh));
    array__push(&blobs->all, *found);
    replace_overlapped(blobs, *found);
    return RESULT_VALID;
}

bool blobs__confirm(struct blobs *blobs, struct blob *blob)
{
    struct vm *vm = blobs->vm;
    if (!blob->permanent && vm->guards.caches_optimistically)
        guard_set__add(&vm->guards, &blob->guard);
    else if (!blob->permanent && !guard__check(&blob->guard, &vm->guards, &vm->epochs))
        return false;
    return !vm->epochs.gone;
}

uint64_t blobs__early_code(struct blobs *blobs, const char *name_part, uint64_t *code_end)
{
    struct blob blob;
    for (const struct code_heap *heap = blobs->heaps; heap < blobs->heaps + blobs->heap_count; heap++) {
        uint64_t block = heap->low;
        for (int i = 0; i < EARLY_BLOBS && block < heap->high; i++) {
            if (read_blob(blobs->vm, block, &blob) && strstr(blob.name, name_part)) {
                *code_end = blob.code_end;
                return blob.code;
            }
            // A HeapBlock starts with its length in segments.
            block += (uint64_t)(uint32_t)remote_mem__int(blobs->vm->remote, block) << heap->shift;
        }
    }
    return 0;
}
