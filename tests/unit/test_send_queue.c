// Which failures make an exporter give a request up, and what it tries next.
#include "base/clock.h"
#include "base/mem.h"
#include "export/send_queue.h"
#include "unit.h"

static send_queue queue_of(size_t count)
{
    send_queue queue = { 0 };
    for (size_t i = 0; i < count; i++)
        array__push(&queue, (struct queued_request){ .chunk_ns = 1 + i, .count = 1 });
    return queue;
}

static size_t fail_all(send_queue *queue, uint64_t now_ns)
{
    size_t given_up = 0;
    for (struct queued_request *queued; (queued = send_queue__next(queue, now_ns));) {
        if (send_queue__note_failure(queue, queued, now_ns)) {
            send_queue__remove(queue, queued);
            given_up++;
        }
    }
    return given_up;
}

TEST(nothing_is_given_up_while_the_server_takes_nothing_even_after_one_success)
{
    send_queue queue = queue_of(1000);
    for (uint64_t hour = 0; hour < 24; hour++) {
        assert_int_equal(fail_all(&queue, hour * 3600 * SECOND), 0);
        if (hour == 12)
            send_queue__note_success(&queue);
    }
    send_queue__free(&queue);
}

TEST(requests_that_fail_beside_successes_hold_up_no_chunk_and_take_bounded_memory)
{
    enum { FAILING = 40, MINUTES = 120, KEPT = 16 };
    send_queue queue = { 0 };
    size_t given_up = 0;
    for (uint64_t minute = 0; minute < MINUTES; minute++) {
        assert_true(send_queue__wants_more(&queue));
        send_queue__note_success(&queue);
        for (int i = 0; i < FAILING; i++)
            array__push(&queue, (struct queued_request){ .chunk_ns = minute, .request.body.size = MIB });
        for (uint64_t second = 0; second < 60; second++)
            given_up += fail_all(&queue, (minute * 60 + second) * SECOND);
        assert_in_range(queue.count, FAILING, 2 * FAILING + KEPT);
    }
    assert_int_equal(given_up + queue.count, MINUTES * FAILING);
    send_queue__free(&queue);
}

TEST(a_few_overtaken_requests_are_kept_and_let_old_chunks_pass)
{
    send_queue queue = queue_of(20);
    assert_false(send_queue__is_idle(&queue));
    for (uint64_t minute = 0; minute < 600; minute++) {
        assert_int_equal(fail_all(&queue, minute * 60 * SECOND), 0);
        send_queue__note_success(&queue);
        assert_true(send_queue__wants_more(&queue));
    }
    assert_true(send_queue__is_idle(&queue));
    send_queue__free(&queue);
}

TEST(untried_requests_go_first_and_an_outage_does_not_grow_the_queue)
{
    send_queue queue = queue_of(16);
    array__each (queued, &queue) {
        assert_false(send_queue__wants_more(&queue));
        assert_ptr_equal(send_queue__next(&queue, 100 * SECOND), queued);
        send_queue__note_failure(&queue, queued, 0);
    }
    assert_false(send_queue__wants_more(&queue));
    assert_null(send_queue__next(&queue, 0));
    send_queue__remove(&queue, queue.items);
    assert_true(send_queue__wants_more(&queue));
    assert_int_equal(send_queue__next(&queue, 100 * SECOND)->chunk_ns, 2);
    send_queue__free(&queue);
}

RUN_TESTS(cmocka_unit_test(nothing_is_given_up_while_the_server_takes_nothing_even_after_one_success),
          cmocka_unit_test(requests_that_fail_beside_successes_hold_up_no_chunk_and_take_bounded_memory),
          cmocka_unit_test(a_few_overtaken_requests_are_kept_and_let_old_chunks_pass),
          cmocka_unit_test(untried_requests_go_first_and_an_outage_does_not_grow_the_queue))
