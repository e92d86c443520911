#include "hotspot/locks.h"

#include <sys/param.h>

#include "hotspot/thread_list.h"

#define THREADS_TO_EXAMINE 32
#define MAX_THREAD_BYTES 8192

bool jvm_locks__are_readable(const struct jvm *jvm)
{
    return jvm->heap && jvm->jvm_offsets.thread_slot && vm_offsets__has(&jvm->vm.offsets, FEATURE_LOCKS);
}

// The start of HotSpot's ThreadStatistics, from which ThreadMXBean takes its counts: each is followed by a timer.
struct thread_statistics {
    struct {
        uint64_t count, elapsed, started;
        uint8_t is_running;
    } entries, waits, sleeps;
};

// Whether every thread has a pointer to a ThreadStatistics at `offset`. To tell that from other memory that is mostly
// zero, some thread must be in Object.wait, as the Finalizer always is, and have counted that, and another must never
// have been, as the JVM's service threads.
static bool has_statistics_at(const struct jvm *jvm, const thread_addresses *threads, int64_t offset)
{
    const uint64_t count_limit = 1ULL << 40; // below any address of the C heap
    struct remote_mem *remote = java_heap__remote(jvm->heap);
    uint64_t previous = 0;
    bool has_waiter = false, has_other = false;
    array__each (thread, threads) {
        uint64_t address = remote_mem__word(remote, *thread + offset);
        bool is_waiting = remote_mem__word(remote, *thread + jvm->vm.offsets.thread_waiting_monitor);
        struct thread_statistics found;
        if (!address || address % WORD || address == previous ||
            address - *thread < (uint64_t)jvm->vm.offsets.thread_bytes ||
            !remote_mem__read(remote, address, &found, sizeof(found)) ||
            (found.entries.count | found.waits.count | found.sleeps.count) >= count_limit ||
            (found.entries.is_running | found.waits.is_running | found.sleeps.is_running) > 1 ||
            (found.entries.elapsed && !found.entries.count) || (is_waiting && !found.waits.count))
            return false;
        has_waiter |= is_waiting;
        has_other |= !found.waits.count;
        previous = address;
    }
    return has_waiter && has_other;
}

// VMStructs lacks JavaThread::_thread_stat, so it is recognised by its contents. Returns 0 unless just one field fits.
static uint32_t find_statistics(const struct jvm *jvm, const thread_addresses *threads)
{
    uint32_t found = 0;
    const struct vm_offsets *offsets = &jvm->vm.offsets;
    int64_t first = MAX(offsets->thread_anchor, offsets->thread_waiting_monitor) + WORD; // it is one of the last fields
    for (int64_t offset = first; offset < MIN(offsets->thread_bytes, MAX_THREAD_BYTES); offset += WORD) {
        if (!has_statistics_at(jvm, threads, offset))
            continue;
        if (found)
            return 0;
        found = offset;
    }
    return found;
}

// Returns 0 under -XX:-UseTLAB, where no thread ever has one.
static uint32_t find_tlab_top(const struct jvm *jvm, const thread_addresses *threads)
{
    const struct vm_offsets *offsets = &jvm->vm.offsets;
    array__each (thread, threads) {
        if (remote_mem__word(java_heap__remote(jvm->heap), *thread + offsets->thread_tlab + offsets->tlab_top))
            return offsets->thread_tlab + offsets->tlab_top;
    }
    return 0;
}

static uint32_t offset_of(struct java_heap *heap, const struct java_class *class, const char *name)
{
    const struct java_field *field = java_heap__field(heap, class, name);
    return field ? field->offset : 0;
}

bool jvm_locks__configure(struct jvm *jvm, struct lock_config *config, bool examine_threads)
{
    const struct vm_offsets *offsets = &jvm->vm.offsets;
    struct java_heap *heap = jvm->heap;
    struct lock_config found = *config;
    found.pending_monitor = offsets->thread_pending_monitor;
    found.owner_id = MAX(offsets->thread_owner_id, 0);
    found.mounted_thread = MAX(java_heap__layout(heap)->thread_mounted, 0);
    found.monitor_owner = offsets->monitor_owner;
    found.monitor_object = offsets->monitor_object;
    found.monitor_object_is_handle = offsets->release >= JDK_MONITOR_HANDLE;
    found.first_super = offsets->class_supers + WORD;

    java_heap__begin(heap);
    const struct java_class *thread = java_heap__boot_class(heap, "java/lang/Thread");
    found.park_blocker = offset_of(heap, thread, "parkBlocker");
    found.java_id = offset_of(heap, thread, "tid");
    const struct java_class *ownable = java_heap__boot_class(heap, OWNABLE_CLASS);
    found.exclusive_owner = offset_of(heap, ownable, "exclusiveOwnerThread");
    found.ownable_klass = ownable && found.exclusive_owner ? ownable->address : 0;

    thread_addresses threads = { 0 };
    if (examine_threads && (!found.statistics || !found.tlab_top))
        thread_list__addresses(heap, &threads);
    found.tlab_top = found.tlab_top ? found.tlab_top : find_tlab_top(jvm, &threads);
    threads.count = MIN(threads.count, THREADS_TO_EXAMINE);
    found.statistics = found.statistics ? found.statistics : find_statistics(jvm, &threads);
    array__free(&threads);
    if (java_heap__end(heap))
        *config = found;
    return config->ownable_klass && config->statistics && config->tlab_top;
}

uint64_t jvm_locks__java_thread(struct jvm *jvm, uint64_t tls, uint64_t sp)
{
    const struct memory *memory = jvm->vm.epochs.memory;
    uint64_t thread = 0, anchor_sp = 0;
    bool is_read = memory__read(memory, tls + jvm->jvm_offsets.thread_slot, &thread, WORD) && thread &&
                   memory__read(memory, thread + jvm->jvm_offsets.thread_offsets[WORD_ANCHOR_SP], &anchor_sp, WORD);
    return is_read && has_java_frames(anchor_sp, sp) ? thread : 0;
}

bool jvm_locks__is_in_lock_stack(const struct jvm *jvm, uint64_t thread, uint64_t object)
{
    const struct vm_offsets *offsets = &jvm->vm.offsets;
    uint64_t stack = thread + offsets->thread_lock_stack, first = stack + offsets->lock_stack_base;
    // The top is an offset from the start of the JavaThread.
    uint64_t top = thread + (uint32_t)remote_mem__int(java_heap__remote(jvm->heap), stack + offsets->lock_stack_top);
    for (uint64_t at = first; at < MIN(top, first + LOCK_STACK_CAPACITY * WORD); at += WORD) {
        if (java_heap__thread_root_may_be(jvm->heap, at, object))
            return true;
    }
    return false;
}

uint64_t jvm_locks__search_lock_stacks(const struct jvm *jvm, uint64_t object)
{
    thread_addresses threads = { 0 };
    thread_list__addresses(jvm->heap, &threads);
    uint64_t owner = 0;
    size_t count = 0;
    bool may_be_ambiguous = java_heap__format(jvm->heap)->barrier == BARRIER_ZGC_GENERATIONAL;
    for (size_t i = 0; i < threads.count && (!count || may_be_ambiguous); i++) {
        if (jvm_locks__is_in_lock_stack(jvm, threads.items[i], object))
            owner = count++ ? 0 : threads.items[i];
    }
    array__free(&threads);
    return owner;
}

static uint64_t find_anonymous_owner(const struct jvm *jvm, const struct lock_config *config,
                                     struct owner_search *search, uint64_t monitor, uint64_t object)
{
    if (!object || jvm->vm.offsets.thread_lock_stack < 0)
        return 0;
    uint64_t owner = map__number(&search->threads_by_monitor, monitor);
    if (!owner || !jvm_locks__is_in_lock_stack(jvm, owner, object)) {
        owner = search->count++ < search->limit ? jvm_locks__search_lock_stacks(jvm, object) : 0;
        if (owner && !java_heap__has_doubt(jvm->heap))
            map__put_number(&search->threads_by_monitor, monitor, owner);
    }
    return owner && config->owner_id ? remote_mem__word(java_heap__remote(jvm->heap), owner + config->owner_id) : owner;
}

static uint64_t klass_of(struct java_heap *heap, uint64_t object)
{
    const struct java_class *class = java_heap__class_of(heap, object);
    return class ? class->address : 0;
}

static uint64_t read_monitor(const struct jvm *jvm, const struct lock_config *config, struct owner_search *search,
                             struct lock_wait *wait)
{
    struct java_heap *heap = jvm->heap;
    struct remote_mem *remote = java_heap__remote(heap);
    uint64_t root = wait->address + config->monitor_object;
    uint64_t object = config->monitor_object_is_handle ? java_heap__handle(heap, root) : java_heap__root(heap, root);
    wait->kind = LOCK_MONITOR;
    wait->klass = klass_of(heap, object);
    if (config->statistics)
        wait->attempt = remote_mem__word(remote, remote_mem__word(remote, wait->java_thread + config->statistics));
    uint64_t owner = monitor_owner(remote_mem__word(remote, wait->address + config->monitor_owner));
    return owner == OWNER_ANONYMOUS ? find_anonymous_owner(jvm, config, search, wait->address, object) : owner;
}

static uint64_t read_park(const struct jvm *jvm, const struct lock_config *config, struct lock_wait *wait)
{
    struct java_heap *heap = jvm->heap;
    struct listed_thread carrier;
    uint64_t thread = config->mounted_thread ? java_heap__handle(heap, wait->java_thread + config->mounted_thread)
                      : thread_list__at(heap, wait->java_thread, &carrier) ? carrier.object
                                                                           : 0;
    wait->address = java_heap__reference(heap, thread, "parkBlocker");
    wait->klass = klass_of(heap, wait->address);
    wait->kind = !wait->address                                               ? LOCK_NONE
                 : java_heap__is_instance(heap, wait->address, OWNABLE_CLASS) ? LOCK_SYNCHRONIZER
                                                                              : LOCK_PARK;
    if (wait->kind != LOCK_SYNCHRONIZER)
        return 0;
    if (config->tlab_top)
        wait->attempt = remote_mem__word(java_heap__remote(heap), wait->java_thread + config->tlab_top);
    return java_heap__number(heap, java_heap__reference(heap, wait->address, "exclusiveOwnerThread"), "tid");
}

bool jvm_locks__read_wait(struct jvm *jvm, const struct lock_config *config, struct owner_search *search,
                          struct lock_wait *wait, uint64_t *owner)
{
    java_heap__begin(jvm->heap);
    wait->attempt = 0;
    wait->address = remote_mem__word(java_heap__remote(jvm->heap), wait->java_thread + config->pending_monitor);
    *owner = wait->address ? read_monitor(jvm, config, search, wait) : read_park(jvm, config, wait);
    return java_heap__end(jvm->heap);
}

uint64_t jvm_locks__thread_at_or_around(const struct jvm *jvm, uint64_t address)
{
    const struct vm_offsets *offsets = &jvm->vm.offsets;
    struct remote_mem *remote = java_heap__remote(jvm->heap);
    thread_addresses threads = { 0 };
    thread_list__addresses(jvm->heap, &threads);
    uint64_t found = 0;
    array__each (thread, &threads)
        found = *thread == address ? address : found;
    for (size_t i = 0; i < threads.count && !found; i++) {
        uint64_t depth = remote_mem__word(remote, threads.items[i] + offsets->thread_stack_base) - address;
        found = depth < remote_mem__word(remote, threads.items[i] + offsets->thread_stack_size) ? threads.items[i] : 0;
    }
    array__free(&threads);
    return found;
}

bool jvm_locks__owner_tid(struct jvm *jvm, bool is_java_id, uint64_t owner, uint32_t *inner_tid)
{
    java_heap__begin(jvm->heap);
    if (is_java_id) {
        struct listed_thread thread;
        *inner_tid = thread_list__of_id(jvm->heap, owner, &thread) ? thread.inner_tid : 0;
        return java_heap__end(jvm->heap);
    }
    uint64_t thread = jvm_locks__thread_at_or_around(jvm, owner);
    *inner_tid = thread ? thread_list__inner_tid(jvm->heap, thread) : 0;
    return true; // no object was read
}

// A Klass does not move, so a GC does not matter here.
const struct type *jvm_locks__class(struct jvm *jvm, uint64_t klass)
{
    java_heap__begin(jvm->heap);
    const struct java_class *class = java_heap__class_at(jvm->heap, klass);
    return class ? dictionary__type(jvm->vm.dict, dictionary__text(jvm->vm.dict, class->name),
                                    class->is_boot ? TYPE_BOOTSTRAP : TYPE_APPLICATION)
                 : NULL;
}
