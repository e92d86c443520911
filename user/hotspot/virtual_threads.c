#include "hotspot/virtual_threads.h"

#include <sys/param.h>

#include "hotspot/thread_list.h"

#define VIRTUAL_THREAD "java/lang/VirtualThread"
#define MAX_FROZEN_BYTES (256 * KIB)
#define STATE_SUSPENDED 256 // a flag that a debugger adds
#define ATTEMPTS 3

void sampled_thread__read(struct sampled_thread *thread, struct java_heap *heap, uint64_t object)
{
    char name[THREAD_NAME_BYTES + 1];
    java_heap__string(heap, java_heap__reference(heap, object, "name"), name, sizeof(name));
    *thread = (struct sampled_thread){ java_heap__number(heap, object, "tid"), strlen(name), .encoding = NAME_UTF8 };
    memcpy(thread->name, name, thread->name_size);
}

// Returns the number of bytes appended. A list that is too long is cut short, which the walk notices.
static size_t append_chunks(struct jvm *jvm, uint64_t continuation, struct buffer *out)
{
    struct java_heap *heap = jvm->heap;
    const struct java_offsets *java = &jvm->jvm_offsets.java;
    size_t start = out->size;
    uint64_t chunk = java_heap__reference(heap, continuation, "tail");
    for (int i = 0; chunk && i < 4 * MAX_CHUNKS; i++, chunk = java_heap__reference(heap, chunk, "parent")) {
        int64_t sp = java_heap__number(heap, chunk, "sp");
        int64_t bottom = java->chunk_arguments
                             ? java_heap__number(heap, chunk, "size") - java_heap__number(heap, chunk, "argsize")
                             : java_heap__number(heap, chunk, "bottom");
        if (sp >= bottom)
            continue;
        uint64_t size = WORD * (uint64_t)(bottom - sp + 2);
        if (sp < 2 || size > MAX_FROZEN_BYTES || out->size - start + size > MAX_FROZEN_BYTES)
            break;
        buffer__append(out, &size, sizeof(size));
        java_heap__bytes(heap, chunk, java->chunk_stack + WORD * (sp - 2), buffer__room(out, size), size);
        out->size += size;
    }
    return out->size - start;
}

// Whether the Java frames on the carrier's stack are still those of the snapshot.
static bool has_same_frames(struct java_heap *heap, const struct snapshot *snapshot)
{
    uint64_t anchor = snapshot->jvm.of_thread[WORD_ANCHOR_SP]; // a thread that was preempted in Java code has none
    uint64_t from = (anchor ? anchor : snapshot->registers[REGISTER_SP]) - snapshot->stack_address;
    uint64_t to = snapshot->jvm.of_thread[WORD_CONTINUATION] - snapshot->stack_address;
    if (from >= to || to > snapshot->stack_size)
        return false;
    java_heap__refresh(heap);
    for (size_t size; from < to; from += size) {
        const uint8_t *now = remote_mem__view(java_heap__remote(heap), snapshot->stack_address + from, &size);
        size = MIN(size, to - from);
        if (size == 0 || memcmp(now, snapshot__stack(snapshot) + from, size) != 0)
            return false;
    }
    return true;
}

bool virtual_thread_complete_snapshot(struct jvm *jvm, const struct snapshot *snapshot, struct buffer *out)
{
    struct java_heap *heap = jvm->heap;
    struct remote_mem *remote = java_heap__remote(heap);
    const struct java_offsets *java = &jvm->jvm_offsets.java;
    uint64_t address = snapshot->jvm.thread;
    struct snapshot head = *snapshot;
    struct listed_thread carrier;
    size_t start = out->size;
    buffer__append(out, snapshot, snapshot__size(snapshot));

    java_heap__begin(heap);
    bool is_found = thread_list__at(heap, address, &carrier);
    if (is_found) {
        uint64_t mounted = java_heap__handle(heap, address + java->mounted_thread);
        uint64_t continuation = java_heap__reference(heap, carrier.object, "cont");
        if (mounted != carrier.object)
            sampled_thread__read(&head.mounted, heap, mounted);
        if (!java_heap__reference(heap, continuation, "parent"))
            head.frozen_size = append_chunks(jvm, continuation, out);
        if (java->pending_monitor && remote_mem__word(remote, address + java->pending_monitor))
            head.flags |= SNAPSHOT_ENTERS_MONITOR;
    }
    // A thread that has returned to Java code leaves its old frames behind for a while, but clears its anchor.
    is_found = is_found && has_same_frames(heap, snapshot) &&
               remote_mem__word(remote, address + jvm->jvm_offsets.thread_offsets[WORD_ANCHOR_SP]) ==
                   snapshot->jvm.of_thread[WORD_ANCHOR_SP];
    if (!java_heap__end(heap) || !is_found) {
        out->size = start;
        return false;
    }
    memcpy(out->bytes + start, &head, sizeof(head));
    return true;
}

bool unmounted_states__read(struct unmounted_states *states, struct java_heap *heap)
{
    static const struct {
        const char *name;
        enum unmounted_state state;
    } constants[] = {
        { "STARTED", UNMOUNTED_STARTED },   { "PARKED", UNMOUNTED_PARKED },      { "TIMED_PARKED", UNMOUNTED_PARKED },
        { "WAIT", UNMOUNTED_PARKED },       { "TIMED_WAIT", UNMOUNTED_PARKED },  { "BLOCKED", UNMOUNTED_BLOCKED },
        { "UNPARKED", UNMOUNTED_RUNNABLE }, { "UNBLOCKED", UNMOUNTED_RUNNABLE }, { "YIELDED", UNMOUNTED_RUNNABLE },
        { "RUNNABLE", UNMOUNTED_RUNNABLE },
    };
    const struct java_class *class = java_heap__boot_class(heap, VIRTUAL_THREAD);
    if (!java_heap__static_reference(heap, class, "VTHREAD_SCOPE"))
        return false;
    *states = (struct unmounted_states){ 0 };
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        if (!java_heap__own_field(heap, class, constants[i].name))
            continue;
        uint64_t value = java_heap__static_number(heap, class, constants[i].name);
        if (value < COUNT_OF(states->by_value))
            states->by_value[value] = constants[i].state;
        // The first updates of JDK 21 have one state for parks with and without a timeout.
        if (value < COUNT_OF(states->by_value) &&
            (constants[i].state == UNMOUNTED_BLOCKED ||
             (strcmp(constants[i].name, "PARKED") == 0 && java_heap__own_field(heap, class, "TIMED_PARKED"))))
            states->indefinite |= 1U << value;
    }
    return true;
}

enum unmounted_state unmounted_states__of(const struct unmounted_states *states, struct java_heap *heap,
                                          uint64_t object, bool *is_indefinite)
{
    uint64_t value = java_heap__number(heap, object, "state") & ~STATE_SUSPENDED;
    if (is_indefinite)
        *is_indefinite = value < COUNT_OF(states->by_value) && states->indefinite >> value & 1;
    return value < COUNT_OF(states->by_value) ? states->by_value[value] : UNMOUNTED_NO;
}

enum unmounted_state virtual_thread_read_unmounted(struct jvm *jvm, const struct unmounted_states *states,
                                                   uint64_t object, const struct snapshot *common, struct buffer *out)
{
    struct java_heap *heap = jvm->heap;
    const struct java_class *class = java_heap__class_of(heap, object);
    if (!class || strcmp(class->name, VIRTUAL_THREAD) != 0)
        return UNMOUNTED_NO;
    enum unmounted_state state = unmounted_states__of(states, heap, object, NULL);
    if (state == UNMOUNTED_NO)
        return state;
    struct snapshot head = *common;
    head.flags |= SNAPSHOT_USER | SNAPSHOT_UNMOUNTED;
    sampled_thread__read(&head.mounted, heap, object);
    uint64_t continuation = java_heap__reference_at(heap, object, java_heap__own_field(heap, class, "cont"));

    // The thread can run at any moment, and then rewrites its chunks. They count if a second copy is the same.
    size_t start = out->size, frames = start + sizeof(head);
    for (int i = 0; i < ATTEMPTS && state != UNMOUNTED_NO; i++) {
        out->size = start;
        buffer__append(out, &head, sizeof(head));
        size_t size = append_chunks(jvm, continuation, out);
        java_heap__refresh(heap);
        bool is_same = append_chunks(jvm, continuation, out) == size &&
                       memcmp(out->bytes + frames, out->bytes + frames + size, size) == 0;
        enum unmounted_state after = unmounted_states__of(states, heap, object, NULL);
        if (is_same && after == state) {
            head.frozen_size = size;
            memcpy(out->bytes + start, &head, sizeof(head));
            out->size = frames + size;
            return state;
        }
        state = after;
    }
    out->size = start;
    return state == UNMOUNTED_NO ? state : UNMOUNTED_CHANGING;
}
