// Tests that the caches of a JVM's code and methods save reads, and never give stale names once the code is freed.
#include <fcntl.h>

#include "base/clock.h"
#include "fake_jvm.h"
#include "unit.h"

#define CACHE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

// call; call; call; add rsp, 0x10; pop rbp; ret
#define CODE "e800000000 e800000000 e800000000 4883c410 5d c3"
enum { FIRST = 5, SECOND_CALL = 10, THIRD = 15 };

static struct fake_jvm *jvm;
static uint64_t leaf;

static int set_up(__attribute__((unused)) void **state)
{
    jvm = fake_jvm__new();
    leaf = fake_jvm__blob(jvm, "stub", "c3", 0, 0, NULL);
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    fake_jvm__free(jvm);
    return 0;
}

// Adds an nmethod whose first and third calls have PcDescs, each in an inlined method.
static uint64_t compile(const char *name, const char *first, const char *third)
{
    uint64_t method = fake_jvm__method(jvm, name), early = fake_jvm__method(jvm, first);
    uint64_t late = strcmp(first, third) == 0 ? early : fake_jvm__method(jvm, third);
    return fake_jvm__blob(jvm, "nmethod", CODE, 4, method,
                          (struct fake_scope[]){ { FIRST, { method, early } }, { THIRD, { method, late } }, { 0 } });
}

static void call_leaf_from(uint64_t return_address)
{
    fake_jvm__start_thread(jvm);
    fake_jvm__push(jvm, jvm->registers[REGISTER_FP]);
    fake_jvm__push(jvm, 0);
    fake_jvm__push(jvm, 0);
    fake_jvm__push(jvm, return_address);
}

static const char *walk_from(uint64_t return_address)
{
    call_leaf_from(return_address);
    return fake_jvm__walk(jvm, leaf);
}

TEST(known_code_costs_no_read_while_none_can_have_been_freed)
{
    uint64_t code = compile("A.outer", "A.first", "A.third");
    walk_from(code + FIRST);
    jvm->reads = 0;
    assert_string_equal(walk_from(code + FIRST), "A.outer:101 A.first:102 stub");
    assert_int_equal(jvm->reads, 0);
    ++*jvm->collections;
    walk_from(code + FIRST);
    assert_int_equal(jvm->reads, 1);
}

TEST(a_new_pc_in_replaced_code_is_not_named_from_the_old_pages)
{
    uint64_t code = compile("A.outer", "A.first", "A.third");
    walk_from(code + FIRST);
    fake_jvm__free_blob(jvm, code);
    assert_int_equal(compile("B.heir", "B.first", "B.third"), code);
    assert_string_equal(walk_from(code + THIRD), "B.heir:101 B.third:102 stub");
    assert_string_equal(walk_from(code + FIRST), "B.heir:101 B.first:102 stub");
}

TEST(freed_code_leaves_no_name_for_the_next_method_at_its_method_s_address)
{
    uint64_t outer = fake_jvm__method(jvm, "A.outer"), late = fake_jvm__method(jvm, "A.work");
    uint64_t code = fake_jvm__blob(jvm, "nmethod", CODE, 4, outer,
                                   (struct fake_scope[]){ { FIRST, { outer } }, { THIRD, { outer, late } }, { 0 } });
    walk_from(code + FIRST);
    // The class is unloaded but its bytes remain. The next walk starts by using the old code optimistically.
    fake_jvm__free_blob(jvm, code);
    ++*jvm->unloaded;
    compile("B.heir", "B.first", "B.third");
    assert_string_equal(walk_from(code + THIRD), "B.heir:101 B.third:102 stub");

    // A new class is loaded at that address, which changes no counter.
    fake_jvm__replace_class(jvm, late, "Newcomer");
    --*jvm->unloaded;
    fake_jvm__start_thread(jvm);
    fake_jvm__interpret(jvm, late, 5);
    assert_string_equal(fake_jvm__walk(jvm, leaf), "Newcomer.work:105 stub");
}

TEST(replaced_code_is_noticed_even_if_no_counter_has_moved)
{
    uint64_t code = compile("A.outer", "A.first", "A.third");
    walk_from(code + FIRST);
    fake_jvm__free_blob(jvm, code);
    --*jvm->collections;
    compile("B.heir", "B.first", "B.third");
    assert_string_equal(walk_from(code + THIRD), "B.heir:101 B.third:102 stub");
}

// Walks a sample that is `age_ns` old, after a GC that may have freed other code at the same address.
static const char *walk_late(uint64_t return_address, uint64_t age_ns, uint64_t compilations)
{
    call_leaf_from(return_address);
    jvm->snapshot.head.record.time_ns -= age_ns;
    jvm->snapshot.head.jvm.globals[COUNTER_COMPILED] = compilations;
    ++*jvm->collections;
    return fake_jvm__walk(jvm, leaf);
}

TEST(a_sample_that_has_waited_is_not_named_from_code_that_may_be_newer)
{
    uint64_t code = compile("A.outer", "A.first", "A.third");
    // Any readable address will do.
    jvm->cache.sources.jvm->vm.epochs.addresses[COUNTER_COMPILED] = (uintptr_t)jvm->unloaded;
    assert_string_equal(walk_late(code + FIRST, 300 * MILLISECOND, 0), "[unloaded] stub");
    assert_string_equal(walk_late(code + FIRST, 300 * MILLISECOND, UINT32_MAX), "A.outer:101 A.first:102 stub");
}

TEST(a_change_at_the_end_of_a_long_line_table_is_noticed)
{
    uint64_t method = fake_jvm__method(jvm, "A.long");
    uint8_t *last_step = fake_jvm__lengthen_lines(jvm, method, 2000);
    fake_jvm__start_thread(jvm);
    fake_jvm__interpret(jvm, method, 5);
    assert_string_equal(fake_jvm__walk(jvm, leaf), "A.long:2000 stub");
    ++*last_step;
    assert_string_equal(fake_jvm__walk(jvm, leaf), "A.long:2001 stub");
}

TEST(a_call_without_a_record_gets_only_the_inlined_frames_that_are_around_it)
{
    assert_string_equal(walk_from(compile("A.outer", "A.first", "A.third") + SECOND_CALL), "A.outer:101 stub");
    assert_string_equal(walk_from(compile("B.outer", "B.both", "B.both") + SECOND_CALL), "B.outer:101 B.both:102 stub");
}

TEST(a_library_that_is_still_being_read_is_not_left_by_the_frame_pointer)
{
    // The code has a call, so that it holds a valid return address, and it sets up no frame pointer.
    static const uint8_t code[] = { 0xe8, 0, 0, 0, 0, 0xc3 };
    uint64_t start = (uint64_t)memcpy(jvm->memory + jvm->used, code, sizeof(code));
    jvm->used += sizeof(uint64_t);
    struct mapped_files *files = mapped_files__new();
    struct mapped_file *file =
        mapped_files__add(files, (struct file_identity){ 0 }, "/slow.so", open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
    address_space__map(jvm->target.space,
                       &(struct mapping){ start, start + sizeof(code), 0, 0, MAPPING_FOREVER, MAPPING_FILE, file });

    fake_jvm__start_thread(jvm);
    fake_jvm__interpret(jvm, fake_jvm__method(jvm, "Main.skipped"), 3);
    fake_jvm__push(jvm, start + 5);
    assert_string_equal(fake_jvm__walk(jvm, leaf), "[broken: library not read in time] slow.so+0x4 stub");

    workers__drain(jvm->loaders);
    address_space__clear(jvm->target.space, 0);
    mapped_file__unref(file);
    mapped_files__free(files);
}

RUN_TESTS(CACHE_TEST(a_library_that_is_still_being_read_is_not_left_by_the_frame_pointer),
          CACHE_TEST(known_code_costs_no_read_while_none_can_have_been_freed),
          CACHE_TEST(a_new_pc_in_replaced_code_is_not_named_from_the_old_pages),
          CACHE_TEST(freed_code_leaves_no_name_for_the_next_method_at_its_method_s_address),
          CACHE_TEST(a_sample_that_has_waited_is_not_named_from_code_that_may_be_newer),
          CACHE_TEST(a_change_at_the_end_of_a_long_line_table_is_noticed),
          CACHE_TEST(replaced_code_is_noticed_even_if_no_counter_has_moved),
          CACHE_TEST(a_call_without_a_record_gets_only_the_inlined_frames_that_are_around_it))
