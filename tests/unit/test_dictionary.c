#include "unit.h"

#include <string.h>

#include "model/frames.h"
#include "model/process_sink.h"

static const struct stack *stack_of(struct dictionary *dict, const char *symbol)
{
    const struct frame *frames[] = { dictionary__native_frame(dict, "libc.so.6", symbol, FRAME_NATIVE),
                                     dictionary__native_frame(dict, "app", "main", FRAME_NATIVE) };
    return dictionary__stack(dict, frames, 2);
}

TEST(equal_objects_are_one_pointer)
{
    struct dictionary *dict = dictionary__new(0);
    assert_ptr_equal(stack_of(dict, "read"), stack_of(dict, "read"));
    assert_ptr_not_equal(stack_of(dict, "read"), stack_of(dict, "write"));
    assert_ptr_equal(dictionary__text(dict, ""), dictionary__symbol(dict, "x", 0));
    dictionary__free(dict);
}

TEST(what_is_referenced_outlives_sweeps_and_ids_are_not_reused)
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
    struct process_sink *sink = process_sink__new(dict, &info, false, (struct event_sink){ 0 });
    assert_int_equal(process_sink__thread(sink, 8, "worker")->entry.id, 8);
    assert_int_equal(process_sink__thread(sink, 8, NULL)->entry.id, 8);

    const struct thread *renamed = process_sink__java_thread(sink, 8, dictionary__text(dict, "worker of the pool"), 30);
    assert_int_not_equal(renamed->entry.id, 8);
    assert_ptr_equal(process_sink__thread(sink, 8, "worker"), renamed);

    process_sink__end_thread(sink, 8);
    assert_null(process_sink__thread(sink, 8, "another")->info.java_name);
    process_sink__free(sink);
    dictionary__free(dict);
}

TEST(labels_are_one_set_in_any_order_and_outlive_sweeps)
{
    struct dictionary *dict = dictionary__new(0);
    const struct label_set *labels = dictionary__with_label(dict, NULL, "tenant", "old");
    labels = dictionary__with_label(dict, labels, "a=b", "GET /x?y=1\nz");
    labels = dictionary__with_label(dict, labels, "tenant", "acme");
    dictionary_ref(labels);
    for (int i = 0; i < 3; i++)
        dictionary__sweep(dict);
    assert_string_equal(labels->text->text, "a_b=GET /x?y=1_z\ntenant=acme");
    assert_string_equal(label_set__find(labels, "tenant")->text, "acme");
    assert_null(label_set__find(labels, "a"));
    assert_ptr_equal(dictionary__parse_labels(dict, "tenant=acme\nnoise\n=x\na_b=GET /x?y=1_z\n"), labels);
    assert_null(dictionary__parse_labels(dict, "noise"));
    dictionary__free(dict);
}

TEST(the_largest_set_of_labels_survives_as_text)
{
    struct dictionary *dict = dictionary__new(0);
    const struct label_set *labels = NULL;
    char text[1000] = { 0 };
    for (int i = 0; i < MAX_LABELS + 2; i++) {
        memset(text, 'a' + i, sizeof(text) - 1);
        labels = dictionary__with_label(dict, labels, text, text);
    }
    assert_int_equal(labels->count, MAX_LABELS);
    assert_int_equal(labels->items[MAX_LABELS - 1].value->length, MAX_LABEL_VALUE_BYTES);
    assert_ptr_equal(dictionary__parse_labels(dict, labels->text->text), labels);
    dictionary__free(dict);
}

RUN_TESTS(cmocka_unit_test(labels_are_one_set_in_any_order_and_outlive_sweeps),
          cmocka_unit_test(the_largest_set_of_labels_survives_as_text), cmocka_unit_test(equal_objects_are_one_pointer),
          cmocka_unit_test(what_is_referenced_outlives_sweeps_and_ids_are_not_reused),
          cmocka_unit_test(ids_that_wrap_step_over_those_in_use),
          cmocka_unit_test(a_thread_has_its_tid_as_id_until_it_is_renamed))
