// Reports of recordings whose every event is known: filters, time ranges, leak verdicts, lock holders, comparisons and
// collapsed stacks.
#include "unit.h"

#include <string.h>

#include "report_kit.h"
#include "scratch.h"

#define COLLAPSED ((struct report_options){ .format = FORMAT_COLLAPSED })
#define TEXT ((struct report_options){ .format = FORMAT_TEXT })

static struct recording recording;

static void begin(void)
{
    scratch_new();
    recording = recording__new();
}

static void add(struct event event)
{
    jfr_writer__event(recording.writer, &event);
}

static struct event cpu(const char *frames, uint64_t count, uint64_t time_ns)
{
    struct event event = recording__event(&recording, EVENT_CPU, time_ns, frames);
    event.count = count;
    return event;
}

static struct event wait_of(enum event_kind kind, const char *frames, uint64_t time_ns, uint64_t duration_ns)
{
    struct event event = recording__event(&recording, kind, time_ns, frames);
    event.weight = event.duration_ns = duration_ns;
    event.state = THREAD_SLEEPING;
    return event;
}

static const char *report(struct report_options options)
{
    return report_of(options, "a.jfr", NULL);
}

static void save_three_requests(void)
{
    begin();
    struct event event = cpu("a/S.run;a/S.cart", 1, 1 * SECOND);
    event.context.labels = dictionary__parse_labels(recording.dict, "route=GET /cart\ntenant=acme");
    add(event);
    event = cpu("a/S.run;a/S.pay", 2, 2 * SECOND);
    event.thread = recording__thread(&recording, 102, "pool[1]-2");
    event.context.labels = dictionary__parse_labels(recording.dict, "route=POST /pay\ntenant=acme");
    add(event);
    recording.process = recording__process(&recording, 200, "shop-1");
    add(cpu("a/S$1.tick", 4, 3 * SECOND));
    recording__save(&recording, "a.jfr");
}

#define CART "a/S.run;a/S.cart 1\n"
#define PAY "a/S.run;a/S.pay 2\n"
#define TICK "a/S$1.tick 4\n"

// The collapsed stacks when one of the filter's lists has the given items.
#define FILTERED(list, ...)                                               \
    ({                                                                    \
        struct report_options options = COLLAPSED;                        \
        __typeof__(*options.filter.list.items) items[] = { __VA_ARGS__ }; \
        for (size_t i = 0; i < COUNT_OF(items); i++)                      \
            array__push(&options.filter.list, items[i]);                  \
        report(options);                                                  \
    })

TEST(filters_by_process_pod_and_thread)
{
    save_three_requests();
    assert_string_equal(report(COLLAPSED), TICK CART PAY);
    assert_string_equal(FILTERED(pids, 100), CART PAY);
    assert_string_equal(FILTERED(pods, "shop-*"), TICK);
    assert_string_equal(FILTERED(pods, "prod/shop-1"), TICK);
    assert_contains(FILTERED(pods, "test/shop-1"), "error: none of the 7 events passes the filters");
    assert_string_equal(FILTERED(threads, "102"), PAY);
    assert_string_equal(FILTERED(threads, "pool[1]-2"), PAY);
    assert_string_equal(FILTERED(threads, "ma?n", "nobody"), TICK CART);
}

TEST(labels_of_one_key_are_alternatives_and_all_keys_must_match)
{
    save_three_requests();
    assert_string_equal(FILTERED(labels, { "tenant", "*" }), CART PAY);
    assert_string_equal(FILTERED(labels, { "route", "GET /cart" }, { "route", "POST *" }), CART PAY);
    assert_string_equal(FILTERED(labels, { "tenant", "acme" }, { "route", "POST *" }), PAY);
    assert_contains(FILTERED(labels, { "tenant", "acme" }, { "user", "*" }), "error: none of the 7 events");
}

static const char *matching(const char *include, const char *exclude)
{
    struct report_options options = COLLAPSED;
    struct error error;
    assert_int_equal(filter__add_pattern(&options.filter, true, include, &error), 0);
    if (exclude)
        assert_int_equal(filter__add_pattern(&options.filter, false, exclude, &error), 0);
    return report(options);
}

TEST(filters_by_frame)
{
    save_three_requests();
    assert_string_equal(matching("cart|tick", NULL), TICK CART);
    assert_string_equal(matching("S$1", NULL), TICK);
    assert_string_equal(matching("run", "pay"), CART);
}

static const char *between(const char *kind, uint64_t from_ns, uint64_t to_ns, uint64_t min_duration_ns)
{
    struct report_options options = { FORMAT_COLLAPSED, .kind = kind };
    options.filter.from = (struct time_spec){ .is_set = true, .ns = from_ns };
    options.filter.to = (struct time_spec){ .is_set = true, .ns = to_ns };
    options.filter.min_duration_ns = min_duration_ns;
    return report(options);
}

TEST(a_time_range_takes_its_share_of_a_wait)
{
    begin();
    add(cpu("a/S.early", 1, SECOND));
    add(cpu("a/S.late", 1, 4 * SECOND));
    add(wait_of(EVENT_MONITOR, "a/S.lock", SECOND, 4 * SECOND));
    struct event wall = wait_of(EVENT_WALL, "a/S.sleep", SECOND, 4 * SECOND);
    wall.count = 400;
    add(wall);
    recording__save(&recording, "a.jfr");
    assert_string_equal(between("cpu", 2 * SECOND, 9 * SECOND, 0), "a/S.late 1\n");
    assert_string_equal(between("wall", 2 * SECOND, 3 * SECOND, 0), "a/S.sleep 100\n");
    assert_string_equal(between("lock", 4 * SECOND, 9 * SECOND, 0), "a/S.lock;[monitor] a.Item 1000000000\n");
}

TEST(the_shares_of_adjoining_ranges_add_up)
{
    const struct event whole = { .kind = EVENT_WALL, .time_ns = 100, .duration_ns = 1000, .count = 7, .weight = 70 };
    uint64_t count = 0, weight = 0;
    for (uint64_t from_ns = 0; from_ns < 1200; from_ns += 37) {
        struct event part = whole;
        if (event__clip(&part, from_ns, from_ns + 37)) {
            count += part.count;
            weight += part.weight;
        }
    }
    assert_int_equal(count, whole.count);
    assert_int_equal(weight, whole.weight);
}

TEST(the_parts_of_a_long_wait_are_one_wait)
{
    begin();
    for (uint64_t second = 1; second <= 3; second++) {
        struct event part = wait_of(EVENT_OFF_CPU, "a/S.read", second * SECOND, SECOND);
        part.wait.unfinished = second < 3;
        add(part);
    }
    add(wait_of(EVENT_OFF_CPU, "a/S.nap", 5 * SECOND, 2 * SECOND));
    recording__save(&recording, "a.jfr");
    assert_contains(report(TEXT), "in 2 recorded waits");
    assert_string_equal(between("offcpu", 0, 2 * SECOND, 3 * SECOND), "a/S.read;[sleeping] 1000000000\n");
}

// The text report of a site that retains `samples(second)` objects of 1 MiB in each of `seconds`.
static const char *site_report(uint64_t (*samples)(uint64_t), uint64_t seconds, bool whole_heap)
{
    begin();
    for (uint64_t second = 1; second <= seconds; second++) {
        struct event site = recording__event(&recording, EVENT_LIVE_SITE, second * SECOND, "a/S.keep");
        site.site.samples = samples(second);
        site.site.whole_heap = whole_heap;
        site.weight = site.site.samples * MIB;
        add(site);
    }
    recording__save(&recording, "a.jfr");
    return report(TEXT);
}

static uint64_t leak(uint64_t second)
{
    return 10 * second;
}

static uint64_t cache_that_fills(uint64_t second)
{
    return second < 5 ? 100 * second : 500;
}

static uint64_t sawtooth(uint64_t second)
{
    return 50 + (second - 1) % 5 * 100;
}

TEST(only_a_rising_floor_after_whole_gcs_is_growth)
{
    assert_contains(site_report(leak, 21, true), "1. growing: a.Item");
    assert_contains(site_report(leak, 21, true), "+10 MiB/s");
    assert_contains(site_report(leak, 21, false), "1. not yet known: a.Item, up to");
    assert_contains(site_report(leak, 4, true), "1. not judged");
    assert_contains(site_report(cache_that_fills, 21, true), "1. steady");
    assert_contains(site_report(sawtooth, 21, true), "1. steady");
}

TEST(a_holder_is_shown_only_with_what_it_did_during_the_wait)
{
    begin();
    const struct thread *holder = recording__thread(&recording, 102, "slow");
    struct event wait = wait_of(EVENT_MONITOR, "a/S.enter", 2 * SECOND, SECOND);
    wait.lock.has_holds = true;
    add(wait);
    struct event hold = wait_of(EVENT_LOCK_HOLD, NULL, SECOND, 3 * SECOND);
    hold.thread = holder;
    hold.lock.is_exact = true;
    add(hold);
    static const char *const doings[] = { "a/S.before", "a/S.during", "a/S.after" };
    for (size_t i = 0; i < COUNT_OF(doings); i++) {
        struct event sample = cpu(doings[i], 100, (i + 1) * SECOND + SECOND / 2);
        sample.thread = holder;
        add(sample);
    }
    add(cpu("a/S.unrelated", 1, 2 * SECOND + SECOND / 2));
    recording__save(&recording, "a.jfr");
    const char *text = report((struct report_options){ .kind = "lock" });
    assert_contains(text, "held by slow (100%)");
    assert_contains(text, "the holder was in a/S.during (100%)");
}

TEST(only_a_closed_cycle_of_waits_at_one_time_is_a_deadlock)
{
    static const struct {
        uint32_t tid, holder, second;
    } waits[] = { { 1, 2, 1 }, { 2, 3, 1 }, { 3, 2, 1 }, { 4, 5, 1 }, { 6, 7, 1 }, { 7, 6, 5 } };
    begin();
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        struct event wait = wait_of(EVENT_MONITOR, "a/S.enter", waits[i].second * SECOND, SECOND);
        wait.thread = recording__thread(&recording, waits[i].tid, "worker");
        wait.lock.holder = recording__thread(&recording, waits[i].holder, "worker");
        wait.lock.deadlocked = wait.lock.unfinished = true;
        add(wait);
    }
    recording__save(&recording, "a.jfr");
    const char *first = strstr(report(TEXT), "Deadlock of 2 threads");
    assert_non_null(first);
    assert_null(strstr(first + 1, "Deadlock"));
    assert_contains(first, "worker (3) waits for [monitor] a.Item 0x0, held by worker (2)\n      at a/S.enter\n");
}

TEST(a_cycle_with_a_timeout_is_no_deadlock)
{
    begin();
    for (uint32_t tid = 1; tid <= 2; tid++) {
        struct event wait = wait_of(EVENT_PARK, "a/S.tryBoth", SECOND, SECOND);
        wait.thread = recording__thread(&recording, tid, "worker");
        wait.lock.holder = recording__thread(&recording, 3 - tid, "worker");
        wait.lock.deadlocked = wait.lock.unfinished = true;
        wait.lock.timeout_ns = tid == 2 ? 2 * SECOND : 0;
        add(wait);
    }
    recording__save(&recording, "a.jfr");
    assert_contains(report(TEXT), "Cycle of waits, until a timeout, among 2 threads");
    assert_null(strstr(report(TEXT), "Deadlock"));
}

TEST(idle_threads_are_folded_away_in_text_only)
{
    begin();
    add(wait_of(EVENT_PARK, "java/util/concurrent/ThreadPoolExecutor.getTask", SECOND, SECOND));
    add(wait_of(EVENT_PARK, "a/S.await", 3 * SECOND, SECOND));
    recording__save(&recording, "a.jfr");
    assert_null(strstr(report(TEXT), "getTask"));
    assert_contains(report(TEXT), "a/S.await  [park] a.Item");
    assert_contains(report((struct report_options){ .idle = true }), "getTask");
    assert_contains(report(COLLAPSED), "getTask;[park] a.Item 1000000000\n");
}

TEST(a_comparison_is_in_shares_and_ignores_generated_names)
{
    begin();
    add(cpu("a/S$$Lambda/0x0001.run;a/S.parse", 300, SECOND));
    add(cpu("a/S.send", 100, SECOND));
    recording__save(&recording, "a.jfr");
    recording = recording__new();
    add(cpu("a/S$$Lambda/0x0fff.run;a/S.parse", 200, SECOND));
    add(cpu("a/S.send", 599, SECOND));
    add(cpu("a/S.rare", 1, SECOND));
    recording__save(&recording, "b.jfr");
    assert_string_equal(report_of(COLLAPSED, "a.jfr", "b.jfr"),
                        "a/S$$Lambda.run;a/S.parse 600 200\na/S.rare 0 1\na/S.send 200 599\n");
    const char *text = report_of(TEXT, "a.jfr", "b.jfr");
    assert_contains(text, "-50.0   75.0%   25.0%  a/S.parse\n");
    assert_contains(text, "a/S.rare  (may be chance)");
    assert_contains(report_of(TEXT, "a.jfr", "a.jfr"), "No method's share changed.");
}

TEST(collapsed_text_is_merged_whatever_its_line_ends)
{
    scratch_new();
    scratch_write("a.jfr", "\xef\xbb\xbf# comment\r\nmain;work 2\r\n\r\nmain;rest 1.5\rmain;work   3  ");
    assert_string_equal(report(COLLAPSED), "main;rest 1.5\nmain;work 5\n");
    assert_contains(FILTERED(labels, { "a", "b" }), "only --include and --exclude can filter it");
    scratch_write("a.jfr", "main;work 2\nmain;work\n");
    assert_contains(report(COLLAPSED), "line 2");
}

TEST(native_functions_of_one_name_are_one_call_site)
{
    begin();
    const struct type *library = dictionary__library(recording.dict, dictionary__text(recording.dict, "libx.so"),
                                                     dictionary__text(recording.dict, "c0ffee"));
    for (uint64_t overload = 1; overload <= 2; overload++) {
        const struct frame *frame =
            dictionary__library_frame(recording.dict, library, "X::wait", overload * 0x1000, FRAME_CPP);
        struct event wait = wait_of(EVENT_OFF_CPU, NULL, 2 * overload * SECOND, SECOND);
        wait.stack = dictionary__stack(recording.dict, &frame, 1);
        add(wait);
    }
    recording__save(&recording, "a.jfr");
    assert_string_equal(report(COLLAPSED), "X::wait;[sleeping] 2000000000\n");
    const char *row = strstr(report(TEXT), "X::wait  [sleeping]");
    assert_true(row && !strstr(row + 1, "X::wait  [sleeping]"));
    assert_contains(report((struct report_options){ .format = FORMAT_PPROF }), "c0ffee");
}

RUN_TESTS(cmocka_unit_test(filters_by_process_pod_and_thread),
          cmocka_unit_test(labels_of_one_key_are_alternatives_and_all_keys_must_match),
          cmocka_unit_test(filters_by_frame), cmocka_unit_test(a_time_range_takes_its_share_of_a_wait),
          cmocka_unit_test(the_shares_of_adjoining_ranges_add_up),
          cmocka_unit_test(the_parts_of_a_long_wait_are_one_wait),
          cmocka_unit_test(only_a_rising_floor_after_whole_gcs_is_growth),
          cmocka_unit_test(a_holder_is_shown_only_with_what_it_did_during_the_wait),
          cmocka_unit_test(only_a_closed_cycle_of_waits_at_one_time_is_a_deadlock),
          cmocka_unit_test(a_cycle_with_a_timeout_is_no_deadlock),
          cmocka_unit_test(idle_threads_are_folded_away_in_text_only),
          cmocka_unit_test(a_comparison_is_in_shares_and_ignores_generated_names),
          cmocka_unit_test(collapsed_text_is_merged_whatever_its_line_ends),
          cmocka_unit_test(native_functions_of_one_name_are_one_call_site))
