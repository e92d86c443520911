#include "unit.h"

#include "model/frames.h"
#include "model/process_sink.h"

static const struct stack *stack_of(struct dictionary *dict, const char *symbol)
{
    const struct frame *frames[] = { dictionary__native_frame(dict, "libc.so.6", symbol, FRAME_NATIVE),
                                     dictionary__native_frame(dict, "app", "main", FRAME_NATIVE) };
    return dictionary__stack(dict, frames, 2);
}

TEST(equal_things_are_one_thing)
{
    struct dictionary *dict = dictionary__new(0);
    assert_ptr_equal(stack_of(dict, "read"), stack_of(dict, "read"));
    assert_ptr_not_equal(stack_of(dict, "read"), stack_of(dict, "write"));
    assert_ptr_equal(dictionary__text(dict, ""), dictionary__symbol(dict, "x", 0));
    dictionary__free(dict);
}

TEST(what_is_held_outlives_sweeps_and_ids_are_not_reused)
{
    struct dictionary *dict = dictionary__new(0);
    const struct stack *held = stack_of(dict, "read");
    uint32_t evicted_id = stack_of(dict, "write")->entry.id;
    dictionary_ref(held);
    for (int i = 0; i < 3; i++)
        dictionary__sweep(dict);

    assert_string_equal(held->frames[0]->method->name->text, "read");
    assert_ptr_equal(stack_of(dict, "read"), held);
    assert_true(stack_of(dict, "write")->entry.id > evicted_id);

    dictionary_unref(held);
    dictionary__sweep(dict);
    dictionary__sweep(dict);
    assert_int_equal(dictionary__size(dict), 0);
    dictionary__free(dict);
}

TEST(ids_that_wrap_step_over_those_in_use)
{
    struct dictionary *dict = dictionary__new(0x7ffffffe);
    assert_int_equal(dictionary__text(dict, "a")->entry.id, 0x7ffffffe);
    assert_int_equal(dictionary__text(dict, "b")->entry.id, 0x7fffffff);
    assert_int_equal(dictionary__text(dict, "c")->entry.id, 1);
    dictionary__free(dict);
}

TEST(a_thread_has_its_tid_as_id_until_it_is_renamed)
{
    struct dictionary *dict = dictionary__new(0);
    struct process_info info = { .pid = 7, .name = dictionary__text(dict, "Main") };
    struct process_sink *emitter = process_sink__new(dict, &info, false, (struct event_sink){ 0 });
    assert_int_equal(process_sink__thread(emitter, 8, "worker")->entry.id, 8);
    assert_int_equal(process_sink__thread(emitter, 8, NULL)->entry.id, 8);

    const struct thread *renamed =
        process_sink__java_thread(emitter, 8, dictionary__text(dict, "worker of the pool"), 30);
    assert_int_not_equal(renamed->entry.id, 8);
    assert_ptr_equal(process_sink__thread(emitter, 8, "worker"), renamed);

    process_sink__end_thread(emitter, 8);
    assert_null(process_sink__thread(emitter, 8, "another")->info.java_name);
    process_sink__free(emitter);
    dictionary__free(dict);
}

RUN_TESTS(cmocka_unit_test(equal_things_are_one_thing),
          cmocka_unit_test(what_is_held_outlives_sweeps_and_ids_are_not_reused),
          cmocka_unit_test(ids_that_wrap_step_over_those_in_use),
          cmocka_unit_test(a_thread_has_its_tid_as_id_until_it_is_renamed))
