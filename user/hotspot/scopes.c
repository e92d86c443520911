#include "hotspot/scopes.h"

#include "hotspot/stream.h"
#include "profile/frames.h"

#define MOST_INLINED 512
#define MOST_EMPTY_DESCS 16
#define FIRST_STRIDE 4

static uint64_t desc_count(const struct vm *vm, const struct blob *blob)
{
    bool any = blob->kind == BLOB_COMPILED && blob->descs_end > blob->descs && vm->layout.desc_bytes > 0;
    return any ? (blob->descs_end - blob->descs) / vm->layout.desc_bytes : 0;
}

static int32_t desc_field(const struct vm *vm, struct pages *pages, const struct blob *blob, uint64_t index,
                          int64_t field)
{
    return pages__int(pages, blob->descs + index * vm->layout.desc_bytes + field);
}

// Records are spread evenly enough that the first guess is mostly in the right page, and the search stays near it.
static uint64_t first_index_from(const struct vm *vm, const struct blob *blob, uint64_t pc)
{
    struct pages *pages = blob__pages(vm, blob);
    uint64_t low = 0, high = desc_count(vm, blob);
    double way = (double)(pc - blob->code) / (double)(blob->code_end - blob->code);
    uint64_t probe = way < 1 && high < UINT32_MAX ? (uint64_t)(way * (double)high) : high;
    for (uint64_t stride = FIRST_STRIDE; low < high; stride += stride < high ? stride : 0) {
        if (probe < low || probe >= high)
            probe = low + (high - low) / 2;
        if (blob->code + desc_field(vm, pages, blob, probe, vm->layout.desc_pc) < pc) {
            low = probe + 1;
            probe += stride;
        } else {
            high = probe;
            probe -= stride;
        }
    }
    return low;
}

static struct pc_desc first_with_scope(const struct vm *vm, const struct blob *blob, uint64_t index, int direction)
{
    struct pages *pages = blob__pages(vm, blob);
    for (int i = 0; i < MOST_EMPTY_DESCS && index < desc_count(vm, blob); i++, index += direction) {
        uint32_t scope = desc_field(vm, pages, blob, index, vm->layout.desc_scope);
        if (scope)
            return (struct pc_desc){ blob->code + desc_field(vm, pages, blob, index, vm->layout.desc_pc), scope };
    }
    return (struct pc_desc){ 0 };
}

struct pc_desc scopes__next(const struct vm *vm, const struct blob *blob, uint64_t pc)
{
    return first_with_scope(vm, blob, first_index_from(vm, blob, pc), 1);
}

struct pc_desc scopes__previous(const struct vm *vm, const struct blob *blob, uint64_t pc)
{
    return first_with_scope(vm, blob, first_index_from(vm, blob, pc) - 1, -1);
}

static bool add_frame(const struct vm *vm, struct methods *methods, const struct blob *blob, uint64_t address,
                      enum frame_kind kind, uint32_t bci, const struct moment *moment, struct site_draft *draft)
{
    if (!layout__has(&vm->layout, FEATURE_COMPILED_NAMES)) {
        array__push(&draft->frames, profile__marker(vm->profile, MARKER_BROKEN("Java frames not read")));
        draft->site.flags |= SITE_UNNAMED;
        return true;
    }
    struct java_method *method;
    enum finding finding = methods__find_for_code(methods, address, moment, blob->batch, &method);
    // The JVM clears the pointers of code whose class it has unloaded.
    if (finding == FINDING_NOTHING && address)
        return false;
    if (finding == FINDING_PROVEN && !layout__has(&vm->layout, FEATURE_INLINING) && !method->is_native) {
        array__push(&draft->frames, profile__frame(vm->profile, method->method, kind, 0, 0));
    } else if (finding == FINDING_PROVEN) {
        array__push(&draft->frames, methods__frame(methods, method, kind, bci));
    } else {
        array__push(&draft->frames, profile__marker(vm->profile, vm->history.gone ? MARKER_EXITED : MARKER_UNLOADED));
        draft->site.flags |= SITE_UNNAMED;
    }
    return true;
}

bool scopes__add_frames(const struct vm *vm, struct methods *methods, const struct blob *blob, uint32_t scope,
                        const struct moment *moment, struct site_draft *draft)
{
    enum frame_kind outermost = blob->by_c1 ? FRAME_C1 : FRAME_COMPILED;
    if (!scope || !layout__has(&vm->layout, FEATURE_COMPILED_NAMES))
        return add_frame(vm, methods, blob, blob->method, outermost, 0, moment, draft);

    for (int depth = 0; scope; depth++) {
        struct pages *pages = blob__pages(vm, blob);
        struct stream stream = stream__at(pages, &vm->layout, blob->scopes + scope);
        uint32_t caller = stream__number(&stream);
        uint64_t index = stream__number(&stream);
        uint32_t bci_plus_one = stream__number(&stream); // 0 on the way in, before the first bytecode
        if (stream.failed || caller >= scope || index == 0 || depth == MOST_INLINED)
            return false;
        uint64_t method = pages__word(pages, blob->metadata + WORD * (index - 1));
        uint32_t bci = bci_plus_one && bci_plus_one <= UINT16_MAX ? bci_plus_one - 1 : 0;
        if (!add_frame(vm, methods, blob, method, caller ? FRAME_INLINED : outermost, bci, moment, draft))
            return false;
        scope = caller;
    }
    return true;
}
