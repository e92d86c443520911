#include "unwind/pc_cache.h"

#include "base/clock.h"
#include "base/text.h"
#include "elf/arch.h"
#include "model/frames.h"

#define MAX_CACHED_PCS (1 << 19)
// Code from a JIT other than HotSpot's can be replaced without notice, so its entries expire.
#define GENERATED_CODE_TTL_NS (250 * MILLISECOND)

static void free_pc_info(struct pc_info *pc_info)
{
    for (uint32_t i = 0; i < pc_info->depth; i++)
        dictionary_unref(pc_info->frames[i]);
    free(pc_info);
}

static struct pc_info *build_pc_info(const struct pc_info_builder *builder)
{
    size_t candidate_bytes = builder->pc_info.candidate_count * sizeof(struct unwind_candidate);
    size_t frame_bytes = builder->frames.count * sizeof(struct frame *);
    struct pc_info *pc_info = mem_zeroed(1, sizeof(*pc_info) + frame_bytes + candidate_bytes);
    *pc_info = builder->pc_info;
    pc_info->used = true;
    pc_info->depth = builder->frames.count;
    pc_info->frames = (const struct frame **)(pc_info + 1);
    pc_info->candidates = memcpy((void *)(pc_info->frames + pc_info->depth), builder->candidates, candidate_bytes);
    for (uint32_t i = 0; i < pc_info->depth; i++)
        dictionary_ref(pc_info->frames[i] = builder->frames.items[i]);
    return pc_info;
}

enum keep_policy { KEEP_NONE, KEEP_JVM, KEEP_USED };

static bool keep_pc_info(const struct map_slot *slot, void *context)
{
    struct pc_info *pc_info = slot->value;
    enum keep_policy policy = *(enum keep_policy *)context;
    if (policy == KEEP_JVM && pc_info->blob)
        return true;
    if (policy == KEEP_USED && pc_info->used && !(pc_info->blob && pc_info->blob->guard.changed)) {
        pc_info->used = false;
        if (pc_info->blob)
            pc_info->blob->used = true;
        return true;
    }
    free_pc_info(pc_info);
    return false;
}

static void keep_only(struct pc_cache *cache, enum keep_policy policy)
{
    map__filter(&cache->by_pc, keep_pc_info, &policy);
}

void pc_cache__forget_native(struct pc_cache *cache)
{
    keep_only(cache, KEEP_JVM);
}

void pc_cache__trim(struct pc_cache *cache)
{
    keep_only(cache, KEEP_USED);
    cache->errors_logged = 0;
    if (cache->sources.jvm) {
        blobs__trim(cache->sources.jvm->code.blobs);
        methods__trim(cache->sources.jvm->code.methods);
    }
}

void pc_cache__begin(struct pc_cache *cache)
{
    uint64_t replaced_ns = address_space__replaced_ns(cache->sources.target->space);
    if (replaced_ns != cache->replaced_ns)
        pc_cache__forget_native(cache);
    cache->replaced_ns = replaced_ns;
    while (cache->by_pc.count > MAX_CACHED_PCS)
        pc_cache__trim(cache);
    remote_mem__begin(cache->sources.remote, &cache->sources.target->memory);
    cache->unvalidated.count = 0;
    if (cache->sources.jvm)
        guard_set__begin(&cache->sources.jvm->vm.guards, &cache->sources.jvm->vm.epochs);
}

bool pc_cache__end(struct pc_cache *cache)
{
    array__each (pc_info, &cache->transient)
        free_pc_info(*pc_info);
    cache->transient.count = 0;
    struct vm *vm = cache->sources.jvm ? &cache->sources.jvm->vm : NULL;
    if (!vm || !vm->guards.is_optimistic || guard_set__validate(&vm->guards, &vm->epochs))
        return true;
    methods__invalidate_code(cache->sources.jvm->code.methods);
    array__each (key, &cache->unvalidated) {
        struct pc_info *pc_info = map__remove(&cache->by_pc, *key);
        if (pc_info)
            free_pc_info(pc_info);
    }
    remote_mem__begin(vm->remote, vm->epochs.memory);
    return false;
}

void pc_cache__free(struct pc_cache *cache)
{
    keep_only(cache, KEEP_NONE);
    map__free(&cache->by_pc);
    array__free(&cache->transient);
    array__free(&cache->unvalidated);
}

static bool visit_until_return(void *context, const struct symexec *symexec, const struct symexec_point *point)
{
    if (point->event != SYMEXEC_RETURN)
        return false;
    struct unwind_candidate candidate = symexec__returning(symexec);
    candidate.sp = sym_value__plus(candidate.sp, point->popped);
    pc_info_builder__add_candidate(context, candidate);
    return ((struct pc_info_builder *)context)->pc_info.candidate_count > 0;
}

// For native code without CFI. Symbolic execution up to a return is tried first. Following the frame pointer would skip
// the caller of a function that has not set up its frame yet, so that is tried only in a frame that has made a call.
static void add_candidates_without_cfi(const struct pc_sources *sources, const struct mapping *mapping, uint64_t pc,
                                       bool interrupted)
{
    struct pc_info_builder *builder = sources->builder;
    builder->pc_info.kind = PC_CANDIDATES;
    struct symexec_search search = { pc, mapping->start, mapping->end, visit_until_return, builder, NULL };
    // For code in a file, library.c has already tried symbolic execution (cfi_infer.h).
    if (mapping->kind != MAPPING_ANONYMOUS || !symexec__search(sources->symexec, sources->remote, &search))
        builder->pc_info.flags |= PC_MAYBE_ROOT;
    // On arm64, compilers put the frame record anywhere in the frame, and a function without one keeps its caller's.
    if (!interrupted && (!HAS_LINK_REGISTER || mapping->kind == MAPPING_ANONYMOUS))
        pc_info_builder__add_candidate(builder, candidate_by_frame_pointer());
}

bool mapping__starts_threads(const struct mapping *mapping)
{
    static const char *const libraries[] = { LIBRARY_JVM, "libjli.so", "libc.so", "libc-2", "libpthread", "ld-musl" };
    for (size_t i = 0; mapping->file && i < COUNT_OF(libraries); i++) {
        if (text_starts_with(text_base_name(mapping->file->path), libraries[i]))
            return true;
    }
    return false;
}

// HotSpot's Zero port interprets Java in C++ functions. Their frames would unwind, but would not name the Java methods.
static bool interprets_java(const struct frame *frame)
{
    const char *name = frame->method->name->text;
    return strstr(name, "BytecodeInterpreter::run") || strstr(name, "ZeroInterpreter::") ||
           strstr(name, "CppInterpreter::");
}

static enum unwind_error analyze_native_pc(const struct pc_sources *sources, uint64_t pc, bool interrupted,
                                           const struct epoch_stamp *stamp, bool last_chance)
{
    struct pc_info_builder *builder = sources->builder;
    uint64_t address = pc - !interrupted;
    const struct mapping *mapping = address_space__find(sources->target->space, address, stamp->time_ns);
    bool generated = !mapping || mapping->kind == MAPPING_ANONYMOUS;
    if (generated && sources->jvm_pending && !last_chance)
        return UNWIND_ERR_LOADING;
    if (!mapping)
        return UNWIND_ERR_NO_CODE;
    if (generated && (sources->is_unsupported_jvm || sources->jvm_pending)) {
        builder->pc_info.kind = PC_UNSUPPORTED_JVM;
        builder->pc_info.expires_ns = sources->is_unsupported_jvm ? UINT64_MAX : 0;
        return UNWIND_OK;
    }

    struct native_pc native = { 0 };
    enum lookup lookup = library_cache__lookup_pc(sources->libraries, sources->target, mapping, address, &native);
    if (lookup == LOOKUP_LOADING && !last_chance)
        return UNWIND_ERR_LOADING;

    if (lookup != LOOKUP_LOADING)
        builder->pc_info.expires_ns =
            native.cacheable && !generated ? UINT64_MAX : stamp->time_ns + GENERATED_CODE_TTL_NS;
    if (sources->is_unsupported_jvm && interprets_java(native.frame)) {
        builder->pc_info.kind = PC_UNSUPPORTED_JVM;
        return UNWIND_OK;
    }

    array__push(&builder->frames, native.frame);
    builder->pc_info.flags |= mapping__starts_threads(mapping) ? PC_THREAD_START : 0;
    builder->pc_info.flags |= lookup == LOOKUP_LOADING ? PC_NOT_LOADED : 0;
    builder->pc_info.flags |= native.ends_system_call && !interrupted ? PC_AFTER_SYSCALL : 0;
    builder->pc_info.rule = native.rule;
    if (native.rule)
        builder->pc_info.kind = PC_RULE;
    else if (mapping->until_ns == MAPPING_FOREVER && lookup != LOOKUP_LOADING && !native.rule_not_loaded)
        add_candidates_without_cfi(sources, mapping, pc, interrupted);
    else
        // No candidates: the mapping has been replaced since the sample, or its unwind tables are not loaded.
        builder->pc_info.kind = PC_CANDIDATES;
    return UNWIND_OK;
}

enum unwind_error pc_cache__fill(struct pc_cache *cache, uint64_t key, const struct epoch_stamp *stamp,
                                 bool last_chance, struct pc_info **found)
{
    const struct pc_sources *sources = &cache->sources;
    struct pc_info_builder *builder = sources->builder;
    builder->pc_info = (struct pc_info){ 0 };
    builder->frames.count = 0;
    uint64_t pc = key & ~PC_KEY_INTERRUPTED;
    bool interrupted = key & PC_KEY_INTERRUPTED, keep;

    if (sources->jvm && blobs__contain(sources->jvm->code.blobs, pc)) {
        uint64_t start_ns = cache->new_code_ns = clock_now_ns();
        if (!time_budget__is_left(&sources->jvm->vm.time_budget, start_ns))
            return UNWIND_ERR_TOO_COSTLY;
        enum lookup_result result = code_reader__analyze(&sources->jvm->code, pc, interrupted, stamp, builder);
        time_budget__charge(&sources->jvm->vm.time_budget, start_ns);
        if (result != RESULT_VALID)
            return result == RESULT_STALE ? UNWIND_ERR_UNLOADED : UNWIND_ERR_NO_CODE;
        keep = !(builder->pc_info.flags & PC_UNNAMED);
        if (keep && sources->jvm->vm.guards.caches_optimistically)
            array__push(&cache->unvalidated, key);
    } else {
        enum unwind_error err = analyze_native_pc(sources, pc, interrupted, stamp, last_chance);
        if (err)
            return err;
        keep = stamp->time_ns >= cache->replaced_ns && stamp->time_ns < builder->pc_info.expires_ns;
    }

    *found = build_pc_info(builder);
    struct pc_info *transient = keep ? map__get(&cache->by_pc, key) : *found;
    if (transient)
        array__push(&cache->transient, transient);
    if (keep)
        map__put(&cache->by_pc, key, *found);
    return UNWIND_OK;
}
