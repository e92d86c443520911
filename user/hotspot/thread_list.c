#include "hotspot/thread_list.h"

#define MAX_THREADS 65536

void thread_list__addresses(struct java_heap *heap, thread_addresses *addresses)
{
    const struct heap_layout *layout = java_heap__layout(heap);
    struct remote_mem *remote = java_heap__remote(heap);
    uint64_t head = remote_mem__word(remote, layout->static_threads);
    addresses->count = 0;
    if (layout->thread_next >= 0) {
        for (; head && addresses->count < MAX_THREADS; head = remote_mem__word(remote, head + layout->thread_next))
            array__push(addresses, head);
        return;
    }
    uint64_t array = remote_mem__word(remote, head + layout->list_threads);
    uint32_t length = remote_mem__int(remote, head + layout->list_length);
    for (uint64_t i = 0; i < length && i < MAX_THREADS; i++) {
        uint64_t address = remote_mem__word(remote, array + WORD * i);
        if (!address)
            break;
        array__push(addresses, address);
    }
}

uint32_t thread_list__inner_tid(struct java_heap *heap, uint64_t address)
{
    const struct heap_layout *layout = java_heap__layout(heap);
    struct remote_mem *remote = java_heap__remote(heap);
    return remote_mem__int(remote, remote_mem__word(remote, address + layout->thread_os) + layout->os_thread_id);
}

static uint64_t object_at(struct java_heap *heap, uint64_t address)
{
    const struct heap_layout *layout = java_heap__layout(heap);
    return layout->release >= JDK_THREAD_HANDLE ? java_heap__handle(heap, address + layout->thread_object)
                                                : java_heap__root(heap, address + layout->thread_object);
}

// A JavaThread is freed when its thread ends, so it counts only while it and its object point to each other.
bool thread_list__at(struct java_heap *heap, uint64_t address, struct listed_thread *thread)
{
    return address && thread_list__of_object(heap, object_at(heap, address), thread) && thread->address == address;
}

bool thread_list__of_object(struct java_heap *heap, uint64_t object, struct listed_thread *thread)
{
    *thread = (struct listed_thread){ 0 };
    if (!java_heap__is_instance(heap, object, "java/lang/Thread"))
        return object && java_heap__doubt(heap);
    thread->object = object;
    thread->java_id = java_heap__number(heap, object, "tid");
    uint64_t address = java_heap__number(heap, object, "eetop");
    if (address && object_at(heap, address) == object) {
        thread->address = address;
        thread->inner_tid = thread_list__inner_tid(heap, address);
    }
    return true;
}

bool thread_list__of_id(struct java_heap *heap, uint64_t java_id, struct listed_thread *thread)
{
    thread_addresses addresses = { 0 };
    thread_list__addresses(heap, &addresses);
    bool found = false;
    for (size_t i = 0; i < addresses.count && !found; i++)
        found = thread_list__at(heap, addresses.items[i], thread) && thread->java_id == java_id;
    array__free(&addresses);
    return found;
}
