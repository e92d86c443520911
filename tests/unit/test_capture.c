#include "unit.h"

#include <arpa/inet.h>

#include "base/clock.h"
#include "capture/event_name.h"
#include "capture/features.h"
#include "capture/wait_text.h"
#include "recorder/offcpu_tracker.h"

TEST(kernels_that_can_hang_are_known_by_their_true_version)
{
    assert_true(kernel_can_hang("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)", ""));
    assert_false(kernel_can_hang("6.1.0-18-amd64", "#1 SMP Debian 6.1.76-1 (2024-02-01)", ""));
    assert_true(kernel_can_hang("6.2.0-39-generic", "#40-Ubuntu SMP", "Ubuntu 6.2.0-39.40-generic 6.2.16\n"));
    assert_true(kernel_can_hang("6.3.9", "#1 SMP", ""));
    assert_false(kernel_can_hang("6.3.10", "#1 SMP", ""));
    assert_false(kernel_can_hang("5.15.0", "#1 SMP", ""));
}

TEST(a_period_is_told_from_a_path)
{
    struct named_event event;
    struct error error;
    assert_int_equal(named_event__parse(" uprobe:/opt/7/libfoo.so:Foo::bar/100\n", &event, &error), 0);
    assert_string_equal(event.place, "/opt/7/libfoo.so");
    assert_string_equal(event.symbol, "Foo::bar");
    assert_int_equal(event.period, 100);
    assert_int_equal(named_event__parse("uprobe:/opt/7:main", &event, &error), 0);
    assert_int_equal(event.period, 1);
    assert_int_not_equal(named_event__parse("../..:etc", &event, &error), 0);
}

TEST(what_a_call_has_open_as_text)
{
    struct open_object path = { .kind = FILE_PATH, .path_size = 12, .path = "shop.db\0var" };
    assert_string_equal(open_object__text(&path).text, "/var/shop.db");
    path.kind = FILE_PATH_TRUNCATED;
    assert_string_equal(open_object__text(&path).text, ".../var/shop.db");

    struct open_object socket = { .kind = FILE_SOCKET, .socket = { AF_INET6, SOCK_STREAM, 80, 5000, { 0 }, { 0 } } };
    inet_pton(AF_INET6, "::ffff:127.0.0.1", socket.socket.local);
    inet_pton(AF_INET6, "::1", socket.socket.remote);
    assert_string_equal(open_object__text(&socket).text, "tcp 127.0.0.1:80 -> [::1]:5000");
}

static void add_up(void *totals, const struct event *event)
{
    ((uint64_t *)totals)[event->kind] += event->weight;
}

TEST(a_wait_is_counted_once_even_if_its_account_is_reset)
{
    uint64_t totals[EVENT_KIND_COUNT] = { 0 };
    struct dictionary *dict = dictionary__new(0);
    struct process_info info = { .pid = 1, .name = dictionary__text(dict, "app") };
    struct process_sink *emitter = process_sink__new(dict, &info, false, (struct event_sink){ add_up, totals });
    const struct sampling sampling = { .off_cpu = true, .wall_ns = 50 * MILLISECOND };
    struct offcpu_tracker *sleepers = offcpu_tracker__new(&sampling, emitter, 0);
    const struct thread *thread = process_sink__thread(emitter, 2, "worker");

    struct wait wait = { .record = { .time_ns = 2 * SECOND, .tid = 2, .type = RECORD_WAIT_ONGOING },
                         .info.since_ns = SECOND };
    offcpu_tracker__take(sleepers, &wait, thread, NULL, NULL, &(struct event_context){ 0 });
    offcpu_tracker__flush(sleepers, 3 * SECOND, false);
    offcpu_tracker__take(sleepers, &wait, thread, NULL, NULL, &(struct event_context){ 0 });
    offcpu_tracker__flush(sleepers, 4 * SECOND, true);
    dictionary__sweep(dict);
    dictionary__sweep(dict);
    offcpu_tracker__reset(sleepers, 5 * SECOND);
    offcpu_tracker__take(sleepers, &wait, thread, NULL, NULL, &(struct event_context){ 0 });

    wait.record = (struct record){ .time_ns = 7 * SECOND, .tid = 2, .type = RECORD_WAIT_ENDED };
    wait.info.flags = WAIT_REPORTED;
    offcpu_tracker__take(sleepers, &wait, thread, NULL, NULL, &(struct event_context){ 0 });
    offcpu_tracker__flush(sleepers, 9 * SECOND, true);
    assert_int_equal(totals[EVENT_OFF_CPU], 6 * SECOND);
    assert_int_equal(totals[EVENT_WALL], 6 * SECOND);

    offcpu_tracker__free(sleepers);
    process_sink__free(emitter);
    dictionary__free(dict);
}

RUN_TESTS(cmocka_unit_test(kernels_that_can_hang_are_known_by_their_true_version),
          cmocka_unit_test(a_period_is_told_from_a_path), cmocka_unit_test(what_a_call_has_open_as_text),
          cmocka_unit_test(a_wait_is_counted_once_even_if_its_account_is_reset))
