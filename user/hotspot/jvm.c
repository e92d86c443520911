#include "hotspot/jvm.h"

#include "hotspot/conventions.h"
#include "profile/frames.h"

#define THREAD_BLOCK_BYTES 4096 // the C library's own record of a thread, and what follows it
#define THREADS_TO_TRY 8

_Static_assert(WORD_CONTINUATION < JVM_THREAD_WORDS && COUNTER_COUNT <= JVM_GLOBAL_WORDS, "the probe has room");
_Static_assert(WORD_REBUILDING == JVM_POINTER_WORD, "BPF follows this word");

static const struct frame *enter_special_frame(struct profile *profile)
{
    const struct type *type =
        profile__type(profile, profile__text(profile, "jdk/internal/vm/Continuation"), TYPE_BOOTSTRAP);
    const struct method *method = profile__method(profile, type, profile__text(profile, "enterSpecial"),
                                                  profile__text(profile, "(Ljdk/internal/vm/Continuation;ZZ)V"));
    return profile__frame(profile, method, FRAME_NATIVE, 0, 0);
}

struct jvm *jvm__new(struct vm vm, const struct memory *memory, struct vmstructs *structs)
{
    struct jvm *jvm = mem_new(struct jvm);
    jvm->vm = vm;
    jvm->structs = *structs;
    *structs = (struct vmstructs){ 0 };
    history__init(&jvm->vm.history, memory);
    jvm->code = (struct code_reader){
        .vm = &jvm->vm,
        .blobs = blobs__new(&jvm->vm),
        .methods = methods__new(&jvm->vm),
        .routines = routines__new(&jvm->vm, &jvm->structs),
        .entry_return = pages__word(vm.pages, vm.layout.static_entry_return),
    };
    jvm->enter_special = enter_special_frame(vm.profile);
    profile_hold(jvm->enter_special);
    return jvm;
}

void jvm__free(struct jvm *jvm)
{
    if (!jvm)
        return;
    profile_release(jvm->enter_special);
    routines__free(jvm->code.routines);
    methods__free(jvm->code.methods);
    blobs__free(jvm->code.blobs);
    watchlist__free(&jvm->vm.watchlist);
    vmstructs__free(&jvm->structs);
    free(jvm);
}

// HotSpot keeps each thread's object under a pthread key. The first keys' values lie at a fixed distance from the
// thread's pthread_t, and so from its TLS pointer. Returns 0 if it is not to be found there.
static int64_t slot_of(const struct vm *vm, uint64_t thread)
{
    uint64_t os_thread = pages__word(vm->pages, thread + vm->layout.thread_os);
    uint64_t pthread = pages__word(vm->pages, os_thread + vm->layout.os_thread_pthread);
    uint64_t tls = tls_pointer_of(vm->pages, pthread);
    for (int64_t offset = WORD; thread && tls && offset < THREAD_BLOCK_BYTES; offset += WORD) {
        if (pages__word(vm->pages, pthread + offset) == thread)
            return (int64_t)(pthread + offset - tls);
    }
    return 0;
}

static int64_t find_thread_slot(const struct vm *vm)
{
    const struct layout *layout = &vm->layout;
    uint64_t list = pages__word(vm->pages, layout->static_threads), thread = list;
    uint64_t array = layout->has_thread_array ? pages__word(vm->pages, list + layout->thread_list_threads) : 0;
    int64_t slot = 0;
    for (int i = 0; i < THREADS_TO_TRY && !slot; i++) {
        if (layout->has_thread_array)
            thread = pages__word(vm->pages, array + WORD * i);
        else if (i > 0)
            thread = pages__word(vm->pages, thread + layout->thread_next);
        slot = slot_of(vm, thread);
    }
    return slot;
}

bool jvm__start(struct jvm *jvm)
{
    struct vm *vm = &jvm->vm;
    const struct layout *layout = &vm->layout;
    if (vm->history.started)
        return true;
    if (!history__start(&vm->history, layout, &jvm->structs, vm->pages))
        return false;
    vmstructs__free(&jvm->structs);

    for (int i = 0; i < COUNTER_COUNT; i++)
        jvm->probe.global_addresses[i] = vm->history.addresses[i];
    bool side_by_side = layout->anchor_pc == layout->anchor_sp + WORD && layout->anchor_fp == layout->anchor_pc + WORD;
    bool has_threads = layout__has(layout, FEATURE_THREADS) && layout__has(layout, FEATURE_ANCHORS);
    jvm->probe.thread_slot = has_threads && side_by_side ? find_thread_slot(vm) : 0;
    if (!jvm->probe.thread_slot)
        return true;
    int64_t continuation = code_reader__continuation_offset(&jvm->code);
    __u32 *offsets = jvm->probe.thread_offsets;
    offsets[WORD_ANCHOR_SP] = layout->thread_anchor + layout->anchor_sp;
    offsets[WORD_ANCHOR_PC] = layout->thread_anchor + layout->anchor_pc;
    offsets[WORD_ANCHOR_FP] = layout->thread_anchor + layout->anchor_fp;
    // A zero would end the list, so a word that is missing repeats the first.
    offsets[WORD_SAVED_PC] = layout->thread_saved_pc >= 0 ? layout->thread_saved_pc : offsets[0];
    offsets[WORD_EXCEPTION_PC] = layout->thread_exception_pc >= 0 ? layout->thread_exception_pc : offsets[0];
    offsets[WORD_REBUILDING] = layout->thread_rebuilding >= 0 ? layout->thread_rebuilding : offsets[0];
    // HotSpot's description of a frame starts with its sp and its pc.
    if (layout__has(layout, FEATURE_REBUILT_FRAMES) && layout__has(layout, FEATURE_INLINING))
        jvm->probe.pointee_offset = layout->rebuilding_original + WORD;
    offsets[WORD_CONTINUATION] = continuation > 0 ? continuation : 0;
    return true;
}

struct anchor jvm__anchor(const struct snapshot *snapshot)
{
    const __u64 *words = snapshot->jvm.of_thread;
    if (!(snapshot->flags & SNAPSHOT_JVM_WORDS))
        return (struct anchor){ 0 };
    return (struct anchor){ words[WORD_ANCHOR_SP], words[WORD_ANCHOR_PC], words[WORD_ANCHOR_FP] };
}

bool jvm__thread_word(const struct jvm *jvm, const struct snapshot *snapshot, uint64_t address, uint64_t *word)
{
    for (int i = 0; snapshot->flags & SNAPSHOT_JVM_WORDS && i < JVM_THREAD_WORDS && jvm->probe.thread_offsets[i]; i++) {
        if (address == snapshot->jvm.thread + jvm->probe.thread_offsets[i]) {
            *word = snapshot->jvm.of_thread[i];
            return true;
        }
    }
    return false;
}

bool jvm__replaced_pc(const struct jvm *jvm, const struct snapshot *snapshot, uint64_t *pc)
{
    const struct jvm_words *words = &snapshot->jvm;
    *pc = words->pointee;
    return snapshot->flags & SNAPSHOT_JVM_WORDS && words->thread && jvm->probe.pointee_offset &&
           (*pc || !words->of_thread[WORD_REBUILDING]);
}
