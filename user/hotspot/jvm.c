#include "hotspot/jvm.h"

#include "hotspot/conventions.h"
#include "hotspot/java_offsets.h"
#include "model/frames.h"

#define THREAD_BLOCK_BYTES 4096 // covers the C library's struct pthread, and what follows it
#define THREADS_TO_TRY 8

_Static_assert(WORD_CONTINUATION < JVM_THREAD_WORDS && COUNTER_COUNT <= JVM_GLOBAL_WORDS,
               "struct jvm_offsets has room");
_Static_assert(WORD_CONTINUATION == JVM_CONTINUATION_WORD, "BPF tests this word");
_Static_assert(WORD_VFRAME_ARRAY == JVM_POINTER_WORD, "BPF follows this word");

static const struct frame *enter_special_frame(struct dictionary *dict)
{
    const struct type *type =
        dictionary__type(dict, dictionary__text(dict, "jdk/internal/vm/Continuation"), TYPE_BOOTSTRAP);
    const struct method *method = dictionary__method(dict, type, dictionary__text(dict, "enterSpecial"),
                                                     dictionary__text(dict, "(Ljdk/internal/vm/Continuation;ZZ)V"));
    return dictionary__frame(dict, method, FRAME_NATIVE, 0, 0);
}

struct jvm *jvm__new(struct vm vm, const struct memory *memory, struct vmstructs *structs)
{
    struct jvm *jvm = mem_new(struct jvm);
    jvm->vm = vm;
    jvm->structs = *structs;
    *structs = (struct vmstructs){ 0 };
    epochs__init(&jvm->vm.epochs, memory);
    jvm->code = (struct code_reader){
        .vm = &jvm->vm,
        .blobs = blobs__new(&jvm->vm),
        .methods = methods__new(&jvm->vm),
        .stubs = stubs__new(&jvm->vm, &jvm->structs),
        .entry_return = remote_mem__word(vm.remote, vm.offsets.static_entry_return),
    };
    jvm->enter_special = enter_special_frame(vm.dict);
    dictionary_ref(jvm->enter_special);
    return jvm;
}

void jvm__free(struct jvm *jvm)
{
    if (!jvm)
        return;
    dictionary_unref(jvm->enter_special);
    java_heap__free(jvm->heap);
    free(jvm->heap_obstacle);
    stubs__free(jvm->code.stubs);
    methods__free(jvm->code.methods);
    blobs__free(jvm->code.blobs);
    guard_set__free(&jvm->vm.guards);
    vmstructs__free(&jvm->structs);
    free(jvm);
}

// Returns the offset from a thread's TLS pointer to its JavaThread*, or 0 if it is not found. HotSpot stores that
// pointer under a pthread key, and the values of the first keys lie at a fixed offset from the pthread_t.
static int64_t slot_of(const struct vm *vm, uint64_t thread)
{
    uint64_t os_thread = remote_mem__word(vm->remote, thread + vm->offsets.thread_os);
    uint64_t pthread = remote_mem__word(vm->remote, os_thread + vm->offsets.os_thread_pthread);
    uint64_t tls = tls_pointer_of(vm->remote, pthread);
    for (int64_t offset = WORD; thread && tls && offset < THREAD_BLOCK_BYTES; offset += WORD) {
        if (remote_mem__word(vm->remote, pthread + offset) == thread)
            return (int64_t)(pthread + offset - tls);
    }
    return 0;
}

static int64_t find_thread_slot(const struct vm *vm)
{
    const struct vm_offsets *offsets = &vm->offsets;
    uint64_t list = remote_mem__word(vm->remote, offsets->static_threads), thread = list;
    uint64_t array = offsets->has_thread_array ? remote_mem__word(vm->remote, list + offsets->thread_list_threads) : 0;
    int64_t slot = 0;
    for (int i = 0; i < THREADS_TO_TRY && !slot; i++) {
        if (offsets->has_thread_array)
            thread = remote_mem__word(vm->remote, array + WORD * i);
        else if (i > 0)
            thread = remote_mem__word(vm->remote, thread + offsets->thread_next);
        slot = slot_of(vm, thread);
    }
    return slot;
}

static void open_heap(struct jvm *jvm)
{
    struct heap_layout layout;
    struct error why_not;
    if (heap_layout__read(&layout, &jvm->structs, jvm->vm.offsets.release, jvm->vm.remote, &why_not) < 0) {
        jvm->heap_obstacle = mem_string(why_not.text);
        return;
    }
    jvm->heap = java_heap__new(&layout, jvm->vm.epochs.memory, jvm->vm.heap_remote);
    jvm->jvm_offsets.oops = layout.format;
    jvm->jvm_offsets.thread_object = layout.thread_object;
    jvm->jvm_offsets.thread_object_is_handle = layout.release >= JDK_THREAD_HANDLE;
}

// The classes may not be loaded yet, or a GC may be running, so this is tried again with each batch of samples.
static void find_java_offsets(struct jvm *jvm)
{
    struct java_offsets *java = &jvm->jvm_offsets.java;
    const char *missing = NULL;
    if (!jvm->heap || java->thread_id || java_offsets__find(java, jvm->heap, &missing) || !missing)
        return;
    jvm->heap_obstacle = mem_format("its class library has no field %s", missing);
    java_heap__free(jvm->heap);
    jvm->heap = NULL;
    jvm->jvm_offsets.thread_object = 0;
}

static bool start(struct jvm *jvm)
{
    struct vm *vm = &jvm->vm;
    const struct vm_offsets *offsets = &vm->offsets;
    if (vm->epochs.started)
        return true;
    if (!epochs__start(&vm->epochs, offsets, &jvm->structs, vm->remote))
        return false;
    open_heap(jvm);
    jvm->uses_tlabs = vmstructs__flag_is_on(&jvm->structs, vm->remote, "UseTLAB");
    vmstructs__free(&jvm->structs);

    for (int i = 0; i < COUNTER_COUNT; i++)
        jvm->jvm_offsets.global_addresses[i] = vm->epochs.addresses[i];
    bool anchor_is_contiguous =
        offsets->anchor_pc == offsets->anchor_sp + WORD && offsets->anchor_fp == offsets->anchor_pc + WORD;
    bool has_threads = vm_offsets__has(offsets, FEATURE_THREADS) && vm_offsets__has(offsets, FEATURE_ANCHORS);
    jvm->jvm_offsets.thread_slot = has_threads && anchor_is_contiguous ? find_thread_slot(vm) : 0;
    if (!jvm->jvm_offsets.thread_slot)
        return true;
    int64_t continuation = code_reader__continuation_offset(&jvm->code);
    __u32 *fields = jvm->jvm_offsets.thread_offsets;
    fields[WORD_ANCHOR_SP] = offsets->thread_anchor + offsets->anchor_sp;
    fields[WORD_ANCHOR_PC] = offsets->thread_anchor + offsets->anchor_pc;
    fields[WORD_ANCHOR_FP] = offsets->thread_anchor + offsets->anchor_fp;
    // A zero offset would end the list, so a missing field repeats the first offset.
    fields[WORD_SAVED_PC] = offsets->thread_saved_pc >= 0 ? offsets->thread_saved_pc : fields[0];
    fields[WORD_EXCEPTION_PC] = offsets->thread_exception_pc >= 0 ? offsets->thread_exception_pc : fields[0];
    fields[WORD_VFRAME_ARRAY] = offsets->thread_vframe_array >= 0 ? offsets->thread_vframe_array : fields[0];
    // vframeArray::_original is a HotSpot `frame`, which starts with sp and then pc.
    if (vm_offsets__has(offsets, FEATURE_REBUILT_FRAMES) && vm_offsets__has(offsets, FEATURE_INLINING))
        jvm->jvm_offsets.pointee_offset = offsets->vframe_array_original + WORD;
    fields[WORD_CONTINUATION] = continuation > 0 ? continuation : 0;
    return true;
}

bool jvm__start(struct jvm *jvm)
{
    if (!start(jvm))
        return false;
    find_java_offsets(jvm);
    return true;
}

struct anchor jvm__anchor(const struct snapshot *snapshot)
{
    const __u64 *words = snapshot->jvm.of_thread;
    if (!(snapshot->flags & SNAPSHOT_JVM_STATE))
        return (struct anchor){ 0 };
    return (struct anchor){ words[WORD_ANCHOR_SP], words[WORD_ANCHOR_PC], words[WORD_ANCHOR_FP] };
}

bool jvm__thread_word(const struct jvm *jvm, const struct snapshot *snapshot, uint64_t address, uint64_t *word)
{
    for (int i = 0; snapshot->flags & SNAPSHOT_JVM_STATE && i < JVM_THREAD_WORDS && jvm->jvm_offsets.thread_offsets[i];
         i++) {
        if (address == snapshot->jvm.thread + jvm->jvm_offsets.thread_offsets[i]) {
            *word = snapshot->jvm.of_thread[i];
            return true;
        }
    }
    return false;
}

bool jvm__replaced_pc(const struct jvm *jvm, const struct snapshot *snapshot, uint64_t *pc)
{
    const struct jvm_state *words = &snapshot->jvm;
    *pc = words->pointee;
    return snapshot->flags & SNAPSHOT_JVM_STATE && words->thread && jvm->jvm_offsets.pointee_offset &&
           (*pc || !words->of_thread[WORD_VFRAME_ARRAY]);
}
