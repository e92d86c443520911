#include "hotspot/blobs.h"

#include <string.h>

#include "base/text.h"
#include "hotspot/conventions.h"

#define MOST_HEAPS 8
#define MOST_HOPS 4096
#define MOST_FRAME_WORDS (1 << 20)
#define EARLY_BLOBS 2048
#define FREE_SEGMENT 0xff
#define TOP_TIER 4

// No counter says when the sweeper of JDK 19 and before frees code, and a collection may free none. Code that was
// running must then pass through several sweeps, or a collection, before other code can be compiled into its place.
// So where no epoch proves it, code is believed for a sample that is this young...
#define BELIEVABLE_AGE (250 * MILLISECOND)
// ...or this young, if its compilation had been asked for by then...
#define BELIEVABLE_AGE_OF_EARLIER_CODE (2 * SECOND)
// ...but only this young while the JVM is seen to replace code that it has run within BELIEVABLE_AGE.
#define BELIEVABLE_AGE_IN_CHURN (20 * MILLISECOND)
#define CODE_CHURN_LASTS (5 * SECOND)

struct heap {
    uint64_t low, high, segment_map;
    uint32_t shift;
};

struct extent {
    uint64_t end;
    struct blob *blob;
};

struct blobs {
    struct vm *vm;
    struct heap heaps[MOST_HEAPS];
    size_t heap_count;
    ARRAY(struct extent) present; // in order, and none overlaps another
    ARRAY(struct blob *) all;
    uint64_t churn_ns;
};

static void add_heap(struct blobs *blobs, uint64_t address)
{
    const struct layout *layout = &blobs->vm->layout;
    struct pages *pages = blobs->vm->pages;
    blobs->heaps[blobs->heap_count++] = (struct heap){
        .low = pages__word(pages, address + layout->heap_memory + layout->space_low),
        .high = pages__word(pages, address + layout->heap_memory + layout->space_high),
        .segment_map = pages__word(pages, address + layout->heap_segment_map + layout->space_low),
        .shift = pages__int(pages, address + layout->heap_segment_shift) & 31,
    };
}

struct blobs *blobs__new(struct vm *vm)
{
    struct blobs *blobs = mem_new(struct blobs);
    blobs->vm = vm;
    uint64_t heaps = pages__word(vm->pages, vm->layout.static_code_heaps);
    if (vm->layout.one_code_heap) {
        add_heap(blobs, heaps);
        return blobs;
    }
    uint64_t items = pages__word(vm->pages, heaps + vm->layout.array_data);
    for (int i = 0; i < MOST_HEAPS && i < pages__int(vm->pages, heaps + vm->layout.array_length); i++)
        add_heap(blobs, pages__word(vm->pages, items + WORD * i));
    return blobs;
}

void blobs__free(struct blobs *blobs)
{
    if (!blobs)
        return;
    array__each (blob, &blobs->all)
        free(*blob);
    array__free(&blobs->all);
    array__free(&blobs->present);
    free(blobs);
}

void blobs__trim(struct blobs *blobs)
{
    size_t kept = 0;
    array__each (extent, &blobs->present) {
        if (extent->blob->used)
            blobs->present.items[kept++] = *extent;
    }
    blobs->present.count = kept;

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

static const struct heap *heap_of(const struct blobs *blobs, uint64_t address)
{
    for (const struct heap *heap = blobs->heaps; heap < blobs->heaps + blobs->heap_count; heap++) {
        if (address >= heap->low && address < heap->high)
            return heap;
    }
    return NULL;
}

bool blobs__contain(const struct blobs *blobs, uint64_t address)
{
    return heap_of(blobs, address);
}

// Each segment has a byte that says how far back to look for the start of its block. 0 if it is in none.
static uint64_t block_of(const struct blobs *blobs, uint64_t address)
{
    const struct heap *heap = heap_of(blobs, address);
    uint64_t segment = heap ? (address - heap->low) >> heap->shift : 0;
    for (int hops = 0; heap && hops < MOST_HOPS; hops++) {
        uint8_t back;
        if (!pages__read(blobs->vm->pages, heap->segment_map + segment, &back, 1) || back == FREE_SEGMENT ||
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
    return base + pages__int(vm->pages, blob->address + field);
}

static uint64_t at_pointer_or_offset(const struct vm *vm, uint64_t base, const struct blob *blob, int64_t field)
{
    return vm->layout.blob_pointers ? pages__word(vm->pages, blob->address + field) : at_offset(vm, base, blob, field);
}

static void read_handlers(const struct vm *vm, struct blob *blob)
{
    const struct layout *layout = &vm->layout;
    uint64_t start = blob->address;
    if (layout__has(layout, FEATURE_CALL_STUBS)) {
        blob->call_stubs = at_offset(vm, start, blob, layout->nmethod_stubs);
        blob->handlers = at_offset(vm, start, blob, layout->nmethod_handlers);
    }
    if (!layout__has(layout, FEATURE_DEOPTIMISED))
        return;
    blob->original_pc_offset = pages__int(vm->pages, start + layout->nmethod_original_pc);
    blob->deopt_handlers[0] = at_pointer_or_offset(vm, start, blob, layout->nmethod_deopt);
    if (layout->nmethod_handle_deopt >= 0) {
        blob->deopt_handlers[1] = at_pointer_or_offset(vm, start, blob, layout->nmethod_handle_deopt);
    } else if (layout->release >= JDK_DEOPT_ENTRY_AFTER_CALL) {
        // The entry jumps back to the call. C2 has no other handler before that.
        blob->deopt_handlers[1] = blob->deopt_handlers[0] - DEOPT_CALL_BYTES;
        if (blob->call_stubs && blob->handlers < blob->code)
            blob->handlers = blob->deopt_handlers[1];
    }
}

static void find_debug_information(const struct vm *vm, struct blob *blob)
{
    const struct layout *layout = &vm->layout;
    struct pages *pages = vm->pages;
    uint64_t start = blob->address;
    bool outside = layout->nmethod_immutable_data >= 0;
    uint64_t debug = outside ? pages__word(pages, start + layout->nmethod_immutable_data) : start;
    blob->descs = at_offset(vm, debug, blob, layout->nmethod_descs);
    blob->descs_end = at_offset(vm, debug, blob, layout->nmethod_descs_end);
    blob->scopes = at_pointer_or_offset(vm, debug, blob, layout->nmethod_scopes);
    if (layout->blob_mutable_data >= 0)
        blob->metadata =
            at_offset(vm, pages__word(pages, start + layout->blob_mutable_data), blob, layout->nmethod_metadata);
    else if (outside)
        blob->metadata = blob->code_end + pages__short(pages, start + layout->nmethod_metadata);
    else
        blob->metadata = at_offset(vm, start, blob, layout->nmethod_metadata);
}

static void read_method_parts(const struct vm *vm, struct blob *blob)
{
    const struct layout *layout = &vm->layout;
    bool has_id = layout->nmethod_id >= 0;
    int64_t field = has_id ? layout->nmethod_id : layout->blob_frame_size;
    uint64_t value = watch__add(&blob->watch, vm->pages, layout->block_bytes + field, sizeof(int32_t));
    blob->compile_id = has_id ? value : 0;
    blob->method = pages__word(vm->pages, blob->address + layout->nmethod_method);
    blob->by_c1 = layout__has(layout, FEATURE_TIERS) &&
                  pages__number(vm->pages, blob->address + layout->nmethod_level, 1) < TOP_TIER;
    read_handlers(vm, blob);
    if (layout__has(layout, FEATURE_INLINING))
        find_debug_information(vm, blob);
}

static bool read_blob(const struct vm *vm, uint64_t block, struct blob *blob)
{
    const struct layout *layout = &vm->layout;
    struct pages *pages = vm->pages;
    *blob = (struct blob){ .address = block + layout->block_bytes, .watch.address = block };
    if (!block || (layout->block_used >= 0 && !watch__add(&blob->watch, pages, layout->block_used, 1)))
        return false;
    uint64_t name = watch__add(&blob->watch, pages, layout->block_bytes + layout->blob_name, WORD);
    int64_t size_field = layout->blob_size >= 0 ? layout->blob_size : layout->blob_data;
    uint64_t size = watch__add(&blob->watch, pages, layout->block_bytes + size_field, sizeof(int32_t));
    blob->kind = kind_of(pages__string(pages, name, blob->name, sizeof(blob->name)));
    blob->lasting = blob->kind == BLOB_INTERPRETER || text_starts_with(blob->name, "StubRoutines");
    blob->code = at_pointer_or_offset(vm, blob->address, blob, layout->blob_code);
    blob->code_end = at_offset(vm, blob->address, blob, layout->blob_data);

    // A short in some releases; no prologue is long enough to need more.
    int16_t complete = (int16_t)pages__short(pages, blob->address + layout->blob_frame_complete);
    blob->frame_complete = blob->code + (layout->blob_frame_complete >= 0 && complete > 0 ? complete : 0);
    int32_t words = pages__int(pages, blob->address + layout->blob_frame_size);
    blob->frame_bytes = words > 0 && words < MOST_FRAME_WORDS ? words * WORD : 0;
    if (blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE_METHOD)
        read_method_parts(vm, blob);
    return blob->name[0] && blob->code > blob->address && blob->code < blob->code_end && size < INT32_MAX;
}

static bool same_blob(const struct blob *one, const struct blob *other)
{
    return !one->watch.changed && one->address == other->address &&
           memcmp(one->watch.fields, other->watch.fields, sizeof(one->watch.fields)) == 0;
}

// For code that is there now, and that no earlier sample vouches for.
static bool was_there(struct blobs *blobs, const struct blob *blob, const struct moment *moment)
{
    uint64_t now_ns = clock_now_ns();
    bool churning = blobs->churn_ns && now_ns - blobs->churn_ns < CODE_CHURN_LASTS;
    // Ids are handed out in order, so at least as many had been as compilations had finished.
    bool is_earlier = blob->compile_id <= moment->compilations;
    uint64_t max_age_ns = churning     ? BELIEVABLE_AGE_IN_CHURN
                          : is_earlier ? BELIEVABLE_AGE_OF_EARLIER_CODE
                                       : BELIEVABLE_AGE;
    return blob->lasting || now_ns - moment->time_ns < max_age_ns ||
           same_epoch(history__now(&blobs->vm->history).code_epoch, moment->code_epoch);
}

static void note_loss(struct blobs *blobs, const struct blob *blob)
{
    uint64_t now_ns = clock_now_ns();
    if (now_ns - blob->ran_ns < BELIEVABLE_AGE)
        blobs->churn_ns = blobs->vm->history.churn_ns = now_ns;
}

bool blobs__look_again(struct blobs *blobs, struct blob *blob, const struct moment *moment)
{
    struct vm *vm = blobs->vm;
    // What was trusted in an earlier batch was checked at its end.
    if (blob->last_batch != vm->watchlist.batch && !blob->watch.changed && !vm->history.gone)
        blob->proven = blob->last;
    if (!watch__holds(&blob->watch, &vm->watchlist, &vm->history, true)) {
        note_loss(blobs, blob);
        return same_epoch(blob->proven.code_epoch, moment->code_epoch);
    }
    if (vm->history.gone)
        return same_epoch(blob->proven.code_epoch, moment->code_epoch) ||
               (int64_t)(moment->time_ns - blob->proven.time_ns) < (int64_t)BELIEVABLE_AGE_OF_EARLIER_CODE;
    if (moment->time_ns < blob->first.time_ns)
        return was_there(blobs, blob, moment);

    // Compile ids are never reused, so what was there before the sample and after it was there all along.
    blob->last = *moment;
    blob->last_batch = vm->watchlist.batch;
    blob->ran_ns = moment->time_ns;
    if (blob->watch.checked == vm->watchlist.batch)
        blob->proven = *moment;
    return true;
}

// The place in `present` of the first blob that ends above the address.
static size_t place_of(const struct blobs *blobs, uint64_t address)
{
    size_t low = 0;
    for (size_t high = blobs->present.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (blobs->present.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct blob *known_at(const struct blobs *blobs, uint64_t address)
{
    size_t place = place_of(blobs, address);
    struct blob *blob = place < blobs->present.count ? blobs->present.items[place].blob : NULL;
    return blob && address >= blob->code ? blob : NULL;
}

static void replace_overlapped(struct blobs *blobs, struct blob *blob)
{
    size_t first = place_of(blobs, blob->address), end = first;
    while (end < blobs->present.count && blobs->present.items[end].blob->address < blob->code_end)
        end++;
    size_t rest = blobs->present.count - end;
    array__reserve(&blobs->present, 1);
    memmove(&blobs->present.items[first + 1], &blobs->present.items[end], rest * sizeof(struct extent));
    blobs->present.items[first] = (struct extent){ blob->code_end, blob };
    blobs->present.count = first + 1 + rest;
}

enum finding blobs__find(struct blobs *blobs, uint64_t address, const struct moment *moment, struct blob **found)
{
    struct vm *vm = blobs->vm;
    struct blob fresh, *known = *found = known_at(blobs, address);
    if (known && (known->lasting || (vm->watchlist.caching_on_trust && !known->watch.changed)))
        return blobs__stood(blobs, known, moment) ? FINDING_PROVEN : FINDING_UNPROVEN;

    if (!read_blob(vm, block_of(blobs, address), &fresh) || address < fresh.code || address >= fresh.code_end) {
        bool unchanged = same_epoch(history__now(&vm->history).code_epoch, moment->code_epoch);
        return unchanged && !vm->layout.has_sweeper ? FINDING_NOTHING : FINDING_UNPROVEN;
    }
    if (known && same_blob(known, &fresh)) {
        known->watch.checked = vm->watchlist.batch;
        return blobs__stood(blobs, known, moment) ? FINDING_PROVEN : FINDING_UNPROVEN;
    }
    if (known) {
        known->watch.changed = true;
        note_loss(blobs, known);
    }
    if (!was_there(blobs, &fresh, moment))
        return FINDING_UNPROVEN;

    fresh.first = fresh.last = fresh.proven = *moment;
    fresh.ran_ns = moment->time_ns;
    fresh.round = pages__round(vm->pages);
    fresh.batch = fresh.watch.checked = vm->watchlist.batch;
    *found = mem_copy(&fresh, sizeof(fresh));
    array__push(&blobs->all, *found);
    replace_overlapped(blobs, *found);
    return FINDING_PROVEN;
}

bool blobs__confirm(struct blobs *blobs, struct blob *blob)
{
    struct vm *vm = blobs->vm;
    if (!blob->lasting && vm->watchlist.caching_on_trust)
        watchlist__add(&vm->watchlist, &blob->watch);
    else if (!blob->lasting && !watch__check(&blob->watch, &vm->watchlist, &vm->history))
        return false;
    return !vm->history.gone;
}

uint64_t blobs__early_code(struct blobs *blobs, const char *name_part, uint64_t *code_end)
{
    struct blob blob;
    for (const struct heap *heap = blobs->heaps; heap < blobs->heaps + blobs->heap_count; heap++) {
        uint64_t block = heap->low;
        for (int i = 0; i < EARLY_BLOBS && block < heap->high; i++) {
            if (read_blob(blobs->vm, block, &blob) && strstr(blob.name, name_part)) {
                *code_end = blob.code_end;
                return blob.code;
            }
            // A block starts with its length in segments.
            block += (uint64_t)(uint32_t)pages__int(blobs->vm->pages, block) << heap->shift;
        }
    }
    return 0;
}
