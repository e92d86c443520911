// Reading Java objects: fields, Strings, what counts as a doubt, and the sampling of virtual threads.
#include "fake_heap.h"
#include "hotspot/thread_containers.h"
#include "hotspot/virtual_threads.h"
#include "unit.h"

TEST(fields_are_found_by_name_in_both_formats)
{
    for (int release = 17; release <= 21; release += 4) {
        struct fake_heap *fake = fake_heap__new(release, BARRIER_NONE);
        struct java_heap *heap = fake->jvm.heap;
        fake_heap__class(fake, "Worker", "java/lang/Thread", "Jtid Bsmall Cletter $ICOUNT", false);
        uint64_t worker = fake_heap__object(fake, "Worker");
        fake_heap__set(fake, worker, "java/lang/Thread.tid", 1ULL << 40);
        fake_heap__set(fake, worker, "Worker.tid", 5);
        fake_heap__set(fake, worker, "Worker.small", 0xff);
        fake_heap__set(fake, worker, "Worker.letter", 0xffff);
        fake_heap__set(fake, 0, "Worker.COUNT", 7);

        java_heap__begin(heap);
        assert_true(java_heap__is_instance(heap, worker, "java/lang/Thread"));
        assert_int_equal(java_heap__number(heap, worker, "tid"), 1ULL << 40);
        assert_int_equal(java_heap__number(heap, worker, "small"), -1);
        assert_int_equal(java_heap__number(heap, worker, "letter"), 0xffff);
        assert_int_equal(java_heap__static_number(heap, java_heap__class_of(heap, worker), "COUNT"), 7);
        assert_int_equal(java_heap__number(heap, java_heap__reference(heap, worker, "cont"), "anything"), 0);
        assert_null(java_heap__boot_class(heap, "java/util/Later"));
        assert_true(java_heap__end(heap));

        fake_heap__class(fake, "java/util/Later", "java/lang/Object", "", true);
        java_heap__begin(heap);
        assert_non_null(java_heap__boot_class(heap, "java/util/Later"));
        fake_heap__free(fake);
    }
}

TEST(strings_become_valid_utf8)
{
    static const struct {
        const char *bytes;
        size_t size;
        bool is_utf16;
        const char *text;
    } cases[] = {
        { "caf\xe9", 4, false, "café" },
        { "\xe5\x65\x3d\xd8\x00\xde", 6, true, "日😀" },
        { "\x3d\xd8\x41\x00\x00\x00", 6, true, "\ufffdA\ufffd" }, // half of a pair, and a NUL
        { "abcdef\xe9", 7, false, "abcdef" },                     // the last character does not fit
    };
    struct fake_heap *fake = fake_heap__new(21, BARRIER_NONE);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[8];
        uint64_t string = fake_heap__string(fake, cases[i].bytes, cases[i].size, cases[i].is_utf16);
        java_heap__begin(fake->jvm.heap);
        assert_string_equal(java_heap__string(fake->jvm.heap, string, text, sizeof(text)), cases[i].text);
        assert_true(java_heap__end(fake->jvm.heap));
    }
    fake_heap__free(fake);
}

#define ASSERT_DOUBTED(step)                \
    do {                                    \
        java_heap__begin(heap);             \
        step;                               \
        assert_false(java_heap__end(heap)); \
    } while (0)

TEST(anything_amiss_fails_the_transaction)
{
    struct fake_heap *fake = fake_heap__new(21, BARRIER_NONE);
    struct java_heap *heap = fake->jvm.heap;
    uint64_t thread = fake_heap__object(fake, "java/lang/Thread"), array = fake_heap__array(fake, 3);
    char text[8];
    ASSERT_DOUBTED(java_heap__number(heap, thread, "absent"));
    ASSERT_DOUBTED(java_heap__number(heap, thread, "name"));
    ASSERT_DOUBTED(java_heap__string(heap, thread, text, sizeof(text)));
    ASSERT_DOUBTED(java_heap__element(heap, array, 3));
    ASSERT_DOUBTED(java_heap__length(heap, thread));
    ASSERT_DOUBTED(java_heap__class_of(heap, fake_heap__allocate(fake, 16)));
    ASSERT_DOUBTED(java_heap__class_of(heap, FAKE_HEAP_BASE + FAKE_HEAP_BYTES));
    ASSERT_DOUBTED(fake_heap__write(fake, fake->layout.gc_count, 1, 4));
    ASSERT_DOUBTED(fake_heap__write(fake, fake->layout.format.gc_active, 1, 1));
    ASSERT_DOUBTED(fake_heap__write(fake, fake->layout.format.gc_active, 0, 1));
    java_heap__begin(heap);
    assert_int_equal(java_heap__element(heap, array, 2), 0);
    assert_true(java_heap__end(heap));
    fake_heap__free(fake);
}

TEST(a_class_at_an_unloaded_one_s_address_gets_its_own_name)
{
    struct fake_heap *fake = fake_heap__new(21, BARRIER_NONE);
    struct java_heap *heap = fake->jvm.heap;
    uint64_t klass = fake_heap__class(fake, "Old", "java/lang/Object", "", false);
    java_heap__begin(heap);
    assert_string_equal(java_heap__class_at(heap, klass)->name, "Old");
    fake_heap__rename_class(fake, klass, "New");
    ASSERT_DOUBTED(java_heap__class_at(heap, klass));
    java_heap__begin(heap);
    assert_string_equal(java_heap__class_at(heap, klass)->name, "New");
    fake_heap__free(fake);
}

TEST(an_object_that_shenandoah_has_moved_is_read_in_its_new_place)
{
    struct fake_heap *fake = fake_heap__new(21, BARRIER_SHENANDOAH);
    uint64_t thread = fake_heap__object(fake, "java/lang/Thread");
    uint64_t old = fake_heap__object(fake, "java/lang/Object"), moved = fake_heap__object(fake, "java/lang/Object");
    fake_heap__set(fake, thread, "java/lang/Thread.cont", old);
    fake_heap__write(fake, old, moved | 3, WORD);
    java_heap__begin(fake->jvm.heap);
    assert_int_equal(java_heap__reference(fake->jvm.heap, thread, "cont"), moved);
    fake_heap__free(fake);
}

TEST(the_weights_of_a_sample_add_up_to_the_threads)
{
    enum { THREADS = 3000, ROUNDS = 200, LIMIT = 32 };
    struct fake_heap *fake = fake_heap__new(21, BARRIER_NONE);
    struct java_heap *heap = fake->jvm.heap;
    for (uint32_t id = 1; id <= THREADS; id++)
        fake_heap__virtual_thread(fake, id);
    picked_objects threads = { 0 };
    unsigned short random[3] = { 1 };
    double all = 0, even = 0, early = 0;
    for (int round = 0; round < ROUNDS; round++) {
        java_heap__begin(heap);
        thread_containers_sample(heap, LIMIT, random, &threads);
        assert_in_range(threads.count, 1, LIMIT);
        array__each (thread, &threads) {
            int64_t id = java_heap__number(heap, thread->object, "tid");
            all += thread->weight / ROUNDS;
            even += id % 2 ? 0 : thread->weight / ROUNDS;
            early += id > THREADS / 10 ? 0 : thread->weight / ROUNDS;
        }
        assert_true(java_heap__end(heap));
    }
    assert_float_equal(all, THREADS, 0.02 * THREADS);
    assert_float_equal(even, 0.5 * THREADS, 0.03 * THREADS);
    assert_float_equal(early, 0.1 * THREADS, 0.02 * THREADS);
    array__free(&threads);
    fake_heap__free(fake);
}

TEST(only_an_unmounted_thread_gives_a_snapshot)
{
    struct fake_heap *fake = fake_heap__new(21, BARRIER_NONE);
    uint64_t parked = fake_heap__virtual_thread(fake, 7), running = fake_heap__virtual_thread(fake, 8);
    fake_heap__set(fake, running, "java/lang/VirtualThread.state", 2);
    struct unmounted_states states;
    struct buffer out = { 0 };
    java_heap__begin(fake->jvm.heap);
    assert_true(unmounted_states__read(&states, fake->jvm.heap));
    assert_int_equal(virtual_thread_read_unmounted(&fake->jvm, &states, running, &(struct snapshot){ 0 }, &out),
                     UNMOUNTED_NO);
    assert_int_equal(virtual_thread_read_unmounted(&fake->jvm, &states, parked, &(struct snapshot){ 0 }, &out),
                     UNMOUNTED_PARKED);
    const struct snapshot *snapshot = (const struct snapshot *)out.bytes;
    assert_int_equal(out.size, snapshot__size(snapshot));
    assert_int_equal(snapshot->mounted.id, 7);
    assert_int_equal(snapshot->frozen_size, 5 * WORD);
    buffer__free(&out);
    fake_heap__free(fake);
}

RUN_TESTS(cmocka_unit_test(fields_are_found_by_name_in_both_formats), cmocka_unit_test(strings_become_valid_utf8),
          cmocka_unit_test(anything_amiss_fails_the_transaction),
          cmocka_unit_test(a_class_at_an_unloaded_one_s_address_gets_its_own_name),
          cmocka_unit_test(an_object_that_shenandoah_has_moved_is_read_in_its_new_place),
          cmocka_unit_test(the_weights_of_a_sample_add_up_to_the_threads),
          cmocka_unit_test(only_an_unmounted_thread_gives_a_snapshot))
