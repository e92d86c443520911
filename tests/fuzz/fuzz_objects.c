// Fuzzes the reading of Java objects, on a fake heap with a few virtual threads. The input is a list of changes to that
// heap, and to its format, with samples in between.
#include "hotspot/lock_waiters.h"
#include "hotspot/thread_containers.h"
#include "hotspot/thread_list.h"
#include "hotspot/virtual_threads.h"
#include "input.h"
#include "tests/unit/fake_heap.h"

#define MAX_STEPS 64

// Mostly outside the large and empty table of bins, which lies between the classes and the threads.
static uint64_t take_address(const struct fake_heap *fake, uint64_t first_thread, struct fuzz_input *input)
{
    uint64_t offset = 4 * take(input, 2);
    return take(input, 1) % 2 ? FAKE_HEAP_BASE + offset % (fake->virtual_threads + 64 - FAKE_HEAP_BASE)
                              : first_thread + offset % (FAKE_HEAP_BASE + fake->used - first_thread);
}

static void sample(struct fake_heap *fake)
{
    struct java_heap *heap = fake->jvm.heap;
    struct unmounted_states states = { 0 };
    picked_objects threads = { 0 };
    struct buffer snapshots = { 0 };
    java_heap__begin(heap);
    unmounted_states__read(&states, heap);
    thread_containers_track_all(heap);
    thread_containers_sample(heap, 4, (unsigned short[3]){ 1 }, &threads);
    array__each (thread, &threads) {
        size_t start = snapshots.size;
        virtual_thread_read_unmounted(&fake->jvm, &states, thread->object, &(struct snapshot){ 0 }, &snapshots);
        if (snapshots.size > start &&
            snapshots.size != start + snapshot__size((struct snapshot *)(snapshots.bytes + start)))
            abort();
        thread_list__of_object(heap, thread->object, &(struct listed_thread){ 0 });
    }
    struct holder_search search = { 0 };
    holder_search__begin(&search, &threads);
    struct awaited_lock lock = awaited_lock_of(&fake->jvm, &states, holder_search__thread(&search, &fake->jvm, 2));
    holder_search__holder(&search, &fake->jvm, &lock);
    holder_search__free(&search);
    java_heap__end(heap);
    array__free(&threads);
    buffer__free(&snapshots);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_input input = { data, size };
    struct fake_heap *fake = fake_heap__new(take(&input, 1) % 2 ? 17 : 21, BARRIER_NONE);
    uint64_t first = fake_heap__virtual_thread(fake, 1);
    fake_heap__set(fake, first, "java/lang/Thread.name", fake_heap__string(fake, "n\0\x3d\xd8\x00\xde", 6, true));
    fake_heap__virtual_thread(fake, 2);
    for (int i = 0; i < MAX_STEPS && input.left; i++) {
        uint64_t choice = take(&input, 1), address = take_address(fake, first, &input);
        if (choice % 8 < 2) {
            fake_heap__write(fake, address, take(&input, 1 + choice / 8 % 8), 1 + choice / 8 % 8);
        } else if (choice % 8 < 5) {
            uint64_t other = take_address(fake, first, &input) & ~7ULL;
            fake_heap__write(fake, address, choice & 8 ? other : (other - FAKE_HEAP_BASE) / WORD,
                             choice & 8 ? WORD : 4);
        } else if (choice % 8 == 5) { // a new reader, which has cached nothing
            fake->layout.format.barrier = choice / 8 % (BARRIER_ZGC_GENERATIONAL + 1);
            fake->layout.format.zgc = (struct zgc_format){
                address, address + WORD, UINT32_MAX, { address - 4096, address - 4096 }, 0, 8, 16, 24, 46, 1, 0
            };
            java_heap__free(fake->jvm.heap);
            fake->jvm.heap = java_heap__new(&fake->layout, &fake->memory, fake->remote);
        } else {
            sample(fake);
        }
    }
    sample(fake);
    fake_heap__free(fake);
    return 0;
}
