// Which failures make an exporter give a request up, and what it tries next.
#include "base/clock.h"
#include "export/send_queue.h"
#include "unit.h"

static send_queue queue_of(size_t count)
{
    send_queue queue = { 0 };
    for (size_t i = 0; i < count; i++)
        array__push(&queue, (struct queued_request){ .chunk_ns = 1 + i, .count = 1 });
    return queue;
}

TEST(nothing_is_given_up_while_the_server_takes_nothing)
{
    send_queue queue = queue_of(1);
    for (int i = 0; i < 1000; i++)
        assert_false(queued_request__note_failure(queue.items, 429, i * SECOND));
    send_queue__free(&queue);
}

TEST(a_request_that_keeps_failing_beside_successes_is_given_up_but_not_for_an_outage)
{
    send_queue queue = queue_of(1);
    assert_false(queued_request__note_failure(queue.items, 429, 0));
    send_queue__note_success(&queue);
    for (int i = 0; i < 100; i++)
        assert_false(queued_request__note_failure(queue.items, i % 2 ? 503 : -EIO, 0));
    for (int i = 1; i <= 10; i++)
        assert_int_equal(queued_request__note_failure(queue.items, 429, 0), i == 10);
    send_queue__free(&queue);
}

TEST(untried_requests_go_first_and_an_outage_does_not_grow_the_queue)
{
    send_queue queue = queue_of(16);
    array__each (queued, &queue) {
        assert_false(send_queue__wants_more(&queue));
        assert_ptr_equal(send_queue__next(&queue, 100 * SECOND), queued);
        queued_request__note_failure(queued, 503, 0);
    }
    assert_false(send_queue__wants_more(&queue));
    assert_null(send_queue__next(&queue, 0));
    send_queue__remove(&queue, queue.items);
    assert_true(send_queue__wants_more(&queue));
    assert_int_equal(send_queue__next(&queue, 100 * SECOND)->chunk_ns, 2);
    send_queue__free(&queue);
}

RUN_TESTS(cmocka_unit_test(nothing_is_given_up_while_the_server_takes_nothing),
          cmocka_unit_test(a_request_that_keeps_failing_beside_successes_is_given_up_but_not_for_an_outage),
          cmocka_unit_test(untried_requests_go_first_and_an_outage_does_not_grow_the_queue))
