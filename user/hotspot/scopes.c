#include "hotspot/scopes.h"

#include "hotspot/stream.h"
#include "model/frames.h"

#define MAX_INLINED 512
#define MAX_EMPTY_DESCS 16
#define FIRST_STRIDE 4

static uint64_t desc_count(const struct vm *vm, const struct blob *blob)
{
    bool any = blob->kind == BLOB_COMPILED && blob->descs_end > blob->descs && vm->offsets.desc_bytes > 0;
    return any ? (blob->descs_end - blob->descs) / vm->offsets.desc_bytes : 0;
}

static int32_t desc_field(const struct vm *vm, struct remote_mem *remote, const struct blob *blob, uint64_t index,
                          int64_t field)
{
    return remote_mem__int(remote, blob->descs + index * vm->offsets.desc_bytes + field);
}

// The index of the first PcDesc at or after `pc`. The records are spread evenly enough that interpolation usually lands
// in the right page, so start there and search outwards with doubling strides.
static uint64_t first_index_from(const struct vm *vm, const struct blob *blob, uint64_t pc)
{
    struct remote_mem *remote = blob__memory(vm, blob);
    uint64_t low = 0, high = desc_count(vm, blob);
    double fraction = (double)(pc - blob->code) / (double)(blob->code_end - blob->code);
    uint64_t guess = fraction < 1 && high < UINT32_MAX ? (uint64_t)(fraction * (double)high) : high;
    for (uint64_t stride = FIRST_STRIDE; low < high; stride += stride < high ? stride : 0) {
        if (guess < low || guess >= high)
            guess = low + (high - low) / 2;
        if (blob->code + desc_field(vm, remote, blob, guess, vm->offsets.desc_pc) < pc) {
            low = guess + 1;
            guess += stride;
        } else {
            high = guess;
            guess -= stride;
        }
    }
    return low;
}

static struct pc_desc first_with_scope(const struct vm *vm, const struct blob *blob, uint64_t index, int direction)
{
    struct remote_mem *remote = blob__memory(vm, blob);
    for (int i = 0; i < MAX_EMPTY_DESCS && index < desc_count(vm, blob); i++, index += direction) {
        uint32_t scope = desc_field(vm, remote, blob, index, vm->offsets.desc_scope);
        if (scope)
            return (struct pc_desc){ blob->code + desc_field(vm, remote, blob, index, vm->offsets.desc_pc), scope };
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
                      enum frame_kind kind, uint32_t bci, const struct epoch_stamp *stamp,
                      struct pc_info_builder *builder)
{
    if (!vm_offsets__has(&vm->offsets, FEATURE_COMPILED_NAMES)) {
        array__push(&builder->frames, dictionary__marker(vm->dict, MARKER_BROKEN("Java frames not read")));
        builder->pc_info.flags |= PC_UNNAMED;
        return true;
    }
    struct java_method *method;
    enum lookup_result result = methods__find_for_code(methods, address, stamp, blob->batch, &method);
    // A null pointer is not malformed: the JVM clears an nmethod's pointers when it unloads their class.
    if (result == RESULT_NONE && address)
        return false;
    if (result == RESULT_VALID && !vm_offsets__has(&vm->offsets, FEATURE_INLINING) && !method->is_native) {
        array__push(&builder->frames, dictionary__frame(vm->dict, method->method, kind, 0, 0));
    } else if (result == RESULT_VALID) {
        array__push(&builder->frames, methods__frame(methods, method, kind, bci));
    } else {
        array__push(&builder->frames, dictionary__marker(vm->dict, vm->epochs.gone ? MARKER_EXITED : MARKER_UNLOADED));
        builder->pc_info.flags |= PC_UNNAMED;
    }
    return true;
}

// The rest of a ScopeDesc is the offsets of three lists, each 0 if it is empty: locals, expressions and monitors.
static bool has_monitors(struct compressed_stream *stream)
{
    compressed_stream__number(stream);
    compressed_stream__number(stream);
    return compressed_stream__number(stream) && !stream->failed;
}

bool scopes__add_frames(const struct vm *vm, struct methods *methods, const struct blob *blob, uint32_t scope,
                        const struct epoch_stamp *stamp, struct pc_info_builder *builder)
{
    enum frame_kind outermost = blob->by_c1 ? FRAME_C1 : FRAME_COMPILED;
    if (!scope || !vm_offsets__has(&vm->offsets, FEATURE_COMPILED_NAMES))
        return add_frame(vm, methods, blob, blob->method, outermost, 0, stamp, builder);

    for (int depth = 0; scope; depth++) {
        struct remote_mem *remote = blob__memory(vm, blob);
        struct compressed_stream stream = compressed_stream__at(remote, &vm->offsets, blob->scopes + scope);
        uint32_t caller = compressed_stream__number(&stream);
        uint64_t index = compressed_stream__number(&stream);
        uint32_t bci_plus_one = compressed_stream__number(&stream); // 0 at method entry, before the first bytecode
        if (stream.failed || caller >= scope || index == 0 || depth == MAX_INLINED)
            return false;
        if (vm_offsets__monitors_pin(&vm->offsets) && !builder->pc_info.locking_frame && has_monitors(&stream))
            builder->pc_info.locking_frame = builder->frames.count + 1;
        uint64_t method = remote_mem__word(remote, blob->metadata + WORD * (index - 1));
        uint32_t bci = bci_plus_one && bci_plus_one <= UINT16_MAX ? bci_plus_one - 1 : 0;
        if (!add_frame(vm, methods, blob, method, caller ? FRAME_INLINED : outermost, bci, stamp, builder))
            return false;
        scope = caller;
    }
    return true;
}
