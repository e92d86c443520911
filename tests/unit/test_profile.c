#include "unit.h"

#include "profile/feed.h"
#include "profile/frames.h"

static const struct stack *stack_of(struct profile *profile, const char *symbol)
{
    const struct frame *frames[] = { profile__native_frame(profile, "libc.so.6", symbol, FRAME_NATIVE),
                                     profile__native_frame(profile, "app", "main", FRAME_NATIVE) };
    return profile__stack(profile, frames, 2);
}

TEST(equal_things_are_one_thing)
{
    struct profile *profile = profile__new(0);
    assert_ptr_equal(stack_of(profile, "read"), stack_of(profile, "read"));
    assert_ptr_not_equal(stack_of(profile, "read"), stack_of(profile, "write"));
    assert_ptr_equal(profile__text(profile, ""), profile__symbol(profile, "x", 0));
    profile__free(profile);
}

TEST(what_is_held_outlives_sweeps_and_ids_are_not_reused)
{
    struct profile *profile = profile__new(0);
    const struct stack *held = stack_of(profile, "read");
    uint32_t evicted_id = stack_of(profile, "write")->entry.id;
    profile_hold(held);
    for (int i = 0; i < 3; i++)
        profile__sweep(profile);

    assert_string_equal(held->frames[0]->method->name->text, "read");
    assert_ptr_equal(stack_of(profile, "read"), held);
    assert_true(stack_of(profile, "write")->entry.id > evicted_id);

    profile_release(held);
    profile__sweep(profile);
    profile__sweep(profile);
    assert_int_equal(profile__size(profile), 0);
    profile__free(profile);
}

TEST(ids_that_wrap_step_over_those_in_use)
{
    struct profile *profile = profile__new(0x7ffffffe);
    assert_int_equal(profile__text(profile, "a")->entry.id, 0x7ffffffe);
    assert_int_equal(profile__text(profile, "b")->entry.id, 0x7fffffff);
    assert_int_equal(profile__text(profile, "c")->entry.id, 1);
    profile__free(profile);
}

TEST(a_thread_has_its_tid_as_id_until_it_is_renamed)
{
    struct profile *profile = profile__new(0);
    struct process_facts facts = { .pid = 7, .name = profile__text(profile, "Main") };
    struct feed *feed = feed__new(profile, &facts, false, (struct event_sink){ 0 });
    assert_int_equal(feed__thread(feed, 8, "worker")->entry.id, 8);
    assert_int_equal(feed__thread(feed, 8, NULL)->entry.id, 8);

    const struct thread *renamed = feed__java_thread(feed, 8, profile__text(profile, "worker of the pool"), 30);
    assert_int_not_equal(renamed->entry.id, 8);
    assert_ptr_equal(feed__thread(feed, 8, "worker"), renamed);

    feed__end_thread(feed, 8);
    assert_null(feed__thread(feed, 8, "another")->facts.java_name);
    feed__free(feed);
    profile__free(profile);
}

RUN_TESTS(cmocka_unit_test(equal_things_are_one_thing),
          cmocka_unit_test(what_is_held_outlives_sweeps_and_ids_are_not_reused),
          cmocka_unit_test(ids_that_wrap_step_over_those_in_use),
          cmocka_unit_test(a_thread_has_its_tid_as_id_until_it_is_renamed))
