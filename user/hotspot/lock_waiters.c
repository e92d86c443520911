#include "hotspot/lock_waiters.h"

#include "hotspot/locks.h"
#include "hotspot/thread_list.h"

#define STATUS_PARKED 0x291 // Thread.FieldHolder.threadStatus in a park without a timeout, made of JVMTI's state flags
#define MAX_SEARCHES 4
#define MAX_REMEMBERED 4096
#define NO_HOLDER 1 // in a map

// Injected fields have no names that weft can read, so they are known by their positions among those of their class.
#define OBJECT_WAITER_POSITION 0   // in VirtualThread
#define LOCK_STACK_SIZE_POSITION 4 // in StackChunk

// The start of HotSpot's ObjectWaiter from JDK 24 on, which VMStructs does not describe.
struct object_waiter {
    uint64_t next, previous, platform_thread, virtual_thread_handle, monitor;
};

bool is_virtual_thread(struct java_heap *heap, uint64_t thread)
{
    return java_heap__is_instance(heap, thread, "java/lang/VirtualThread");
}

uint64_t platform_thread_of(struct java_heap *heap, uint64_t thread)
{
    return is_virtual_thread(heap, thread) ? java_heap__reference(heap, thread, "carrierThread") : thread;
}

// The offset of one of the fields that HotSpot injects into the object's class, or 0.
static uint32_t injected_offset(struct java_heap *heap, uint64_t object, size_t position)
{
    const struct java_class *class = java_heap__class_of(heap, object);
    return class ? class->injected_offsets[position] : 0;
}

// HotSpot injects a pointer to the thread's ObjectWaiter into VirtualThread. The waiter counts if it points back.
static uint64_t monitor_of_unmounted(struct jvm *jvm, uint64_t thread)
{
    struct remote_mem *remote = java_heap__remote(jvm->heap);
    uint32_t offset = jvm->vm.offsets.release >= JDK_MONITORS_UNPINNED
                          ? injected_offset(jvm->heap, thread, OBJECT_WAITER_POSITION)
                          : 0;
    uint64_t address = offset ? remote_mem__word(remote, thread + offset) : 0;
    struct object_waiter waiter;
    if (!address || !remote_mem__read(remote, address, &waiter, sizeof(waiter)) || waiter.platform_thread ||
        !java_heap__slot_may_be(jvm->heap, waiter.virtual_thread_handle, true, thread))
        return 0;
    return waiter.monitor;
}

struct awaited_lock awaited_lock_of(struct jvm *jvm, const struct unmounted_states *states, uint64_t thread)
{
    struct java_heap *heap = jvm->heap;
    struct awaited_lock lock = { .kind = LOCK_NONE };
    struct listed_thread platform;
    uint64_t monitor = 0;
    enum unmounted_state state = is_virtual_thread(heap, thread)
                                     ? unmounted_states__of(states, heap, thread, &lock.is_indefinite)
                                     : UNMOUNTED_NO;
    lock.is_unmounted = state != UNMOUNTED_NO;
    if (state == UNMOUNTED_BLOCKED || state == UNMOUNTED_RUNNABLE) {
        monitor = monitor_of_unmounted(jvm, thread);
    } else if (!lock.is_unmounted) {
        if (!thread_list__of_object(heap, platform_thread_of(heap, thread), &platform) || !platform.address)
            return lock;
        monitor = remote_mem__word(java_heap__remote(heap), platform.address + jvm->vm.offsets.thread_pending_monitor);
        uint64_t fields = java_heap__reference(heap, platform.object, "holder");
        lock.is_indefinite = monitor || java_heap__number(heap, fields, "threadStatus") == STATUS_PARKED;
    }

    if (monitor) {
        lock.object = java_heap__handle(heap, monitor + jvm->vm.offsets.monitor_object);
        lock.kind = lock.object ? LOCK_MONITOR : LOCK_NONE;
        lock.address = monitor;
    } else if (state != UNMOUNTED_BLOCKED && (lock.object = java_heap__reference(heap, thread, "parkBlocker"))) {
        lock.kind = java_heap__is_instance(heap, lock.object, OWNABLE_CLASS) ? LOCK_SYNCHRONIZER : LOCK_PARK;
        lock.address = lock.object;
    }
    return lock;
}

void holder_search__begin(struct holder_search *search, const picked_objects *picked)
{
    search->picked = picked;
    search->count = 0;
    map__clear(&search->holders_by_lock);
    if (search->platform_by_id.count + search->ids_by_monitor.count > MAX_REMEMBERED) {
        map__clear(&search->platform_by_id);
        map__clear(&search->ids_by_monitor);
    }
}

void holder_search__free(struct holder_search *search)
{
    map__free(&search->holders_by_lock);
    map__free(&search->platform_by_id);
    map__free(&search->ids_by_monitor);
}

uint64_t holder_search__thread(struct holder_search *search, struct jvm *jvm, uint64_t java_id)
{
    struct java_heap *heap = jvm->heap;
    struct listed_thread thread;
    if (thread_list__at(heap, map__number(&search->platform_by_id, java_id), &thread) && thread.java_id == java_id)
        return thread.object;
    map__remove(&search->platform_by_id, java_id);
    uint64_t object = thread_containers_find(heap, java_id);
    if (object)
        return object;
    array__each (picked, search->picked) {
        if ((uint64_t)java_heap__number(heap, picked->object, "tid") == java_id)
            return picked->object;
    }
    if (search->count++ >= MAX_SEARCHES || !thread_list__of_id(heap, java_id, &thread))
        return 0;
    map__put_number(&search->platform_by_id, java_id, thread.address);
    return thread.object;
}

// A thread that unmounts takes its lock stack along, in the first words of its newest chunk. HotSpot injects their
// number into StackChunk.
static bool has_in_frozen_lock_stack(struct jvm *jvm, uint64_t thread, uint64_t object)
{
    struct java_heap *heap = jvm->heap;
    if (!is_virtual_thread(heap, thread))
        return false;
    const struct java_field *field = java_heap__own_field(heap, java_heap__class_of(heap, thread), "cont");
    uint64_t chunk = java_heap__reference(heap, java_heap__reference_at(heap, thread, field), "tail");
    if (!java_heap__field(heap, java_heap__class_of(heap, chunk), "sp")) // which also reads the injected fields
        return false;
    uint32_t offset = injected_offset(heap, chunk, LOCK_STACK_SIZE_POSITION);
    uint64_t count = offset ? remote_mem__number(java_heap__remote(heap), chunk + offset, 1) : 0;
    for (uint64_t i = 0; i < count && count <= LOCK_STACK_CAPACITY; i++) {
        if (java_heap__slot_may_be(heap, chunk + jvm->jvm_offsets.java.chunk_stack + WORD * i, false, object))
            return true;
    }
    return false;
}

static uint64_t mounted_on(struct jvm *jvm, uint64_t java_thread)
{
    return java_thread ? java_heap__handle(jvm->heap, java_thread + jvm->jvm_offsets.java.mounted_thread) : 0;
}

static bool holds_anonymously(struct jvm *jvm, uint64_t thread, uint64_t object)
{
    struct listed_thread platform;
    if (thread_list__of_object(jvm->heap, platform_thread_of(jvm->heap, thread), &platform) && platform.address)
        return mounted_on(jvm, platform.address) == thread &&
               jvm_locks__is_in_lock_stack(jvm, platform.address, object);
    return jvm->vm.offsets.release >= JDK_MONITORS_UNPINNED && has_in_frozen_lock_stack(jvm, thread, object);
}

static uint64_t anonymous_owner(struct holder_search *search, struct jvm *jvm, const struct awaited_lock *lock)
{
    if (jvm->vm.offsets.thread_lock_stack < 0)
        return 0;
    uint64_t id = map__number(&search->ids_by_monitor, lock->address);
    uint64_t owner = id ? holder_search__thread(search, jvm, id) : 0;
    if (owner && holds_anonymously(jvm, owner, lock->object))
        return owner;
    if (search->count++ >= MAX_SEARCHES)
        return 0;
    owner = 0;
    for (size_t i = 0; i < search->picked->count && !owner; i++) {
        uint64_t thread = search->picked->items[i].object;
        owner = holds_anonymously(jvm, thread, lock->object) ? thread : 0;
    }
    owner = owner ? owner : mounted_on(jvm, jvm_locks__search_lock_stacks(jvm, lock->object));
    if (owner)
        map__put_number(&search->ids_by_monitor, lock->address, java_heap__number(jvm->heap, owner, "tid"));
    return owner;
}

static uint64_t owner_of_monitor(struct holder_search *search, struct jvm *jvm, const struct awaited_lock *lock)
{
    uint64_t owner =
        monitor_owner(remote_mem__word(java_heap__remote(jvm->heap), lock->address + jvm->vm.offsets.monitor_owner));
    if (!owner || owner == OWNER_ANONYMOUS)
        return owner ? anonymous_owner(search, jvm, lock) : 0;
    if (jvm->vm.offsets.release >= JDK_MONITORS_UNPINNED)
        return holder_search__thread(search, jvm, owner);
    return search->count++ < MAX_SEARCHES ? mounted_on(jvm, jvm_locks__thread_at_or_around(jvm, owner)) : 0;
}

uint64_t holder_search__holder(struct holder_search *search, struct jvm *jvm, const struct awaited_lock *lock)
{
    if (lock->kind != LOCK_MONITOR)
        return lock->kind == LOCK_SYNCHRONIZER ? java_heap__reference(jvm->heap, lock->object, "exclusiveOwnerThread")
                                               : 0;
    uint64_t holder = map__number(&search->holders_by_lock, lock->address);
    if (!holder) {
        holder = owner_of_monitor(search, jvm, lock);
        map__put_number(&search->holders_by_lock, lock->address, holder ? holder : NO_HOLDER);
    }
    return holder == NO_HOLDER ? 0 : holder;
}
