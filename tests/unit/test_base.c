#include "unit.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "base/workers.h"

TEST(times_are_taken_as_people_type_them)
{
    static const struct {
        const char *text;
        uint64_t ms;
    } cases[] = { { "30", 30000 },        { "30s", 30000 },  { " 30 S\r\n", 30000 }, { "1m30s", 90000 },
                  { "1m 30s", 90000 },    { "1.5m", 90000 }, { "250ms", 250 },       { ".5", 500 },
                  { "2 hours", 7200000 }, { "1000µs", 1 } };
    struct error error;
    uint64_t ns;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(parse_time(cases[i].text, SECOND, &ns, &error), 0);
        assert_int_equal(ns, cases[i].ms * MILLISECOND);
    }

    static const char *const refused[] = { "",     "s",   "-1",        "1m30", "1e3",          "0x10",
                                           "1,5s", "inf", "3 parsecs", "1..2", "999999999999d" };
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_int_not_equal(parse_time(refused[i], SECOND, &ns, &error), 0);
}

TEST(a_bare_number_is_refused_where_no_unit_is_obvious)
{
    struct error error;
    uint64_t ns = 1;
    assert_int_not_equal(parse_time("5", 0, &ns, &error), 0);
    assert_non_null(strstr(error.text, "5ms"));
    assert_int_equal(parse_time("0", 0, &ns, &error), 0);
    assert_int_equal(ns, 0);
}

TEST(dates_are_local_unless_they_name_a_zone)
{
    static const struct {
        const char *text;
        uint64_t ms; // after 2026-03-01T00:00:00Z
    } cases[] = {
        { "2026-03-02", 23 * 3600000 },        { "2026-03-01Z", 0 },
        { "2026-03-01 01:05", 300000 },        { " 2026-03-01T01:05:07\n", 307000 },
        { "2026-03-01t00:05:07.25z", 307250 }, { "2026-03-01 01:05:07,250", 307250 },
        { "2026-03-01 00:05:07 UTC", 307000 }, { "2026-03-01 01:05:07 CET", 307000 },
        { "2026-03-01T05:35+05:30", 300000 },  { "2026-02-28 23:05:07 -0100", 307000 },
    };
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
    struct error error;
    uint64_t ns, later_ns;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(parse_date(cases[i].text, &ns, &error), 0);
        assert_int_equal(ns, 1772323200 * SECOND + cases[i].ms * MILLISECOND);
    }

    // The hour that occurs twice when daylight saving time ends.
    assert_int_equal(parse_date("2026-10-25 02:30 CEST", &ns, &error), 0);
    assert_int_equal(parse_date("2026-10-25 02:30 CET", &later_ns, &error), 0);
    assert_int_equal(later_ns - ns, 3600 * SECOND);

    static const char *const refused[] = { "2026-02-31",           "2026-03-01T", "2026-03-01 25:00", "2026-03-01 14",
                                           "2026-03-01 14:05 PST", "1960-01-01",  "9999-01-01" };
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_int_equal(parse_date(refused[i], &ns, &error), -EINVAL);
    assert_int_equal(parse_date("90s", &ns, &error), -ENOMSG);
}

TEST(sizes_and_counts)
{
    static const char *const half_megabyte[] = { "524288", "512k", "512K", "512 KiB", "512kb", "0.5m" };
    struct error error;
    uint64_t value;
    for (size_t i = 0; i < COUNT_OF(half_megabyte); i++) {
        assert_int_equal(parse_size(half_megabyte[i], &value, &error), 0);
        assert_int_equal(value, 512 * KIB);
    }
    assert_int_not_equal(parse_size("12 furlongs", &value, &error), 0);
    assert_int_equal(parse_count("99", 0, 99, &value, &error), 0);
    assert_int_not_equal(parse_count("100", 0, 99, &value, &error), 0);
    assert_int_not_equal(parse_count("1.5", 0, 99, &value, &error), 0);

    assert_string_equal(format_count(1234567).text, "1,234,567");
    assert_string_equal(format_size(1536 * KIB).text, "1.5 MiB");
    assert_string_equal(format_time(12500 * MICROSECOND).text, "12.5 ms");
    assert_string_equal(format_time(245 * SECOND).text, "4m05s");
}

TEST(names_become_valid_utf8)
{
    char out[32];
    text_clean("a\xed\xa0\xbd\xed\xb8\x80z", 8, out, sizeof(out));
    assert_string_equal(out, "a😀z");
    text_clean("\xc0\x80|\xff|\xe2\x82", 7, out, sizeof(out));
    assert_string_equal(out, "�|�|�");
    assert_true(text_is_ascii("java/lang/String.length", 23));
    assert_false(text_is_ascii("java\0lang/String", 16) || text_is_ascii("java/lang/\0", 11));
    assert_false(text_is_ascii("é/lang/String", 14) || text_is_ascii("java/lang/\x80", 11));
    assert_int_equal(text_clean("a€", 4, out, 4), 1);
}

TEST(terminal_escapes_stay_text)
{
    char out[64];
    assert_string_equal(text_printable("\033[2Jé\n\xc2\x9b", out, sizeof(out)), "\\x1b[2Jé\\x0a\\x9b");
}

static bool is_even(const struct map_slot *slot, void *context)
{
    (void)context;
    return slot->key % 2 == 0;
}

TEST(only_an_ordinary_file_is_reopened)
{
    SCOPED_FD own = file_reopen_regular(open("/proc/self/exe", O_PATH));
    assert_true(own >= 0);
    assert_int_equal(file_reopen_regular(open("/dev/null", O_PATH)), -EINVAL);
    assert_int_equal(file_reopen_regular(open("/proc/self/status", O_PATH)), -EINVAL);
}

TEST(a_map_agrees_with_an_array)
{
    enum { KEYS = 500 };
    uint64_t expected[KEYS] = { 0 };
    struct map map = { 0 };
    unsigned seed = 1;
    for (uint64_t turn = 1; turn <= 50000; turn++) {
        uint64_t key = rand_r(&seed) % KEYS;
        assert_int_equal(map__number(&map, key), expected[key]);
        expected[key] = rand_r(&seed) % 2 ? turn : 0;
        if (expected[key])
            map__put_number(&map, key, turn);
        else
            map__remove(&map, key);
    }
    map__filter(&map, is_even, NULL);
    for (uint64_t key = 0; key < KEYS; key++)
        assert_int_equal(map__number(&map, key), key % 2 ? 0 : expected[key]);
    map__free(&map);
}

static void double_it(void *number)
{
    *(int *)number *= 2;
}

static void add_one(void *number)
{
    *(int *)number += 1;
}

TEST(workers_run_then_finish_and_have_a_bound)
{
    int numbers[3] = { 1, 2, 3 };
    struct workers *workers = workers__new("test", 2, 2, -1);
    assert_true(workers__submit(workers, double_it, add_one, &numbers[0]));
    assert_true(workers__submit(workers, double_it, add_one, &numbers[1]));
    assert_false(workers__submit(workers, double_it, add_one, &numbers[2]));
    workers__free(workers);
    assert_memory_equal(numbers, ((int[]){ 3, 5, 3 }), sizeof(numbers));
}

RUN_TESTS(cmocka_unit_test(only_an_ordinary_file_is_reopened), cmocka_unit_test(times_are_taken_as_people_type_them),
          cmocka_unit_test(a_bare_number_is_refused_where_no_unit_is_obvious),
          cmocka_unit_test(dates_are_local_unless_they_name_a_zone), cmocka_unit_test(sizes_and_counts),
          cmocka_unit_test(names_become_valid_utf8), cmocka_unit_test(terminal_escapes_stay_text),
          cmocka_unit_test(a_map_agrees_with_an_array), cmocka_unit_test(workers_run_then_finish_and_have_a_bound))
