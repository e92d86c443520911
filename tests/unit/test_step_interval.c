#include <stdbool.h>

#include "base/clock.h"
#include "recorder/step_interval.h"
#include "unit.h"

#define NOW (10000 * SECOND)

static struct step_limits one_jvm(uint64_t age_ns, bool shows_new_code)
{
    struct step_limits limits = { 0 };
    step_limits__note_process(&limits, NOW - age_ns, shows_new_code ? NOW : 0, NOW);
    return limits;
}

static int at_99_hz(struct step_limits limits)
{
    return step_interval_ms(&limits, 99, MAX_STEP_MS, NOW);
}

TEST(a_step_grows_with_the_age_of_a_jvm_that_shows_new_code)
{
    assert_int_equal(at_99_hz(one_jvm(SECOND, true)), 10);
    assert_int_equal(at_99_hz(one_jvm(20 * SECOND, true)), 20);
    assert_int_equal(at_99_hz(one_jvm(60 * SECOND, true)), 60);
    assert_int_equal(at_99_hz(one_jvm(3600 * SECOND, true)), MAX_STEP_MS);
    assert_int_equal(at_99_hz(one_jvm(SECOND, false)), STEP_MS);
}

TEST(the_youngest_process_decides_and_none_is_not_old)
{
    assert_int_equal(at_99_hz((struct step_limits){ 0 }), STEP_MS);
    struct step_limits limits = one_jvm(40 * SECOND, false);
    step_limits__note_process(&limits, NOW - 3600 * SECOND, NOW, NOW);
    assert_int_equal(at_99_hz(limits), 40);
}

TEST(unloading_shortens_the_steps_for_a_while)
{
    struct step_limits limits = one_jvm(3600 * SECOND, true);
    step_limits__note_unloading(&limits, NOW - 15 * SECOND);
    assert_int_equal(at_99_hz(limits), 60);
    step_limits__note_unloading(&limits, NOW + 1);
    step_limits__note_unloading(&limits, 0);
    assert_int_equal(at_99_hz(limits), STEP_MS);
}

TEST(the_rate_and_the_other_events_bound_a_step)
{
    struct step_limits old = one_jvm(3600 * SECOND, true), young = one_jvm(SECOND, true);
    assert_int_equal(step_interval_ms(&old, 4999, MAX_STEP_MS, NOW), STEP_MS);
    assert_int_equal(step_interval_ms(&young, 4999, MAX_STEP_MS, NOW), FAST_STEP_MS);
    assert_int_equal(step_interval_ms(&young, 19, MAX_STEP_MS, NOW), MAX_STEP_MS);
    assert_int_equal(step_interval_ms(&old, 99, STEP_MS, NOW), STEP_MS);
}

RUN_TESTS(cmocka_unit_test(a_step_grows_with_the_age_of_a_jvm_that_shows_new_code),
          cmocka_unit_test(the_youngest_process_decides_and_none_is_not_old),
          cmocka_unit_test(unloading_shortens_the_steps_for_a_while),
          cmocka_unit_test(the_rate_and_the_other_events_bound_a_step))
