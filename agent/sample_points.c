#include "agent/sample_points.h"

#include <sys/param.h>

#include "agent/hash.h"

static void enter_stratum(struct sample_points *points, uint64_t random)
{
    uint64_t place = (random >> 32) * points->interval >> 32;
    points->to_point += points->rest + place;
    points->rest = points->interval - place;
}

struct sample_points sample_points__new(uint64_t interval, uint64_t seed)
{
    struct sample_points points = { .interval = interval, .random = hash_word(seed) };
    enter_stratum(&points, seed);
    return points;
}

uint64_t sample_points__distance(const struct sample_points *points)
{
    return points->to_point - MIN(points->owed, (points->to_point + 1) / 2);
}

// Returns how many sample points lie in the next `bytes`.
static uint64_t pass(struct sample_points *points, uint64_t bytes, bool makes_up)
{
    uint64_t made_up = makes_up ? MIN(points->owed, bytes) : 0, count = 0;
    points->owed -= made_up;
    for (; points->to_point < bytes + made_up; count++)
        enter_stratum(points, hash_word(points->random += GOLDEN_GAMMA));
    points->to_point -= bytes + made_up;
    return count;
}

static void add_debt(struct sample_points *points, uint64_t debt, uint64_t run)
{
    if (debt)
        points->longest = points->owed ? MAX(points->longest, run) : run;
    points->owed += debt;
}

bool sample_points__skip(struct sample_points *points, uint64_t bytes)
{
    // Whole strata leave the next point where it is, and would take long to pass one by one.
    uint64_t whole = bytes > 4 * points->interval ? bytes - bytes % points->interval : 0;
    uint64_t debt = whole + pass(points, bytes - whole, true) * points->interval;
    add_debt(points, debt, bytes);
    return debt == 0;
}

void sample_points__owe(struct sample_points *points, uint64_t bytes)
{
    add_debt(points, bytes, bytes);
}

uint64_t sample_points__weigh(struct sample_points *points, uint64_t size)
{
    return size >= points->interval ? size : pass(points, size, size <= points->longest) * points->interval;
}
