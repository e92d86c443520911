#include "report/significance.h"

#include <math.h>

#include "report/ranking.h"

struct baseline baseline_of(const struct report *report, const struct series *series)
{
    struct baseline baseline = { 0 };
    double squares[2] = { 0 };
    array__each (bucket, &series->buckets) {
        if (bucket->is_idle && !report->options->idle)
            continue;
        uint64_t value = series__value(series, bucket);
        baseline.totals[bucket->slot] += value;
        baseline.weights[bucket->slot] += bucket->weight;
        // The events of one bucket are taken to weigh the same. It has no count if it holds only later parts of events,
        // such as the time at a safepoint.
        double events = bucket->count ? (double)bucket->count / (double)series->scale : 1;
        squares[bucket->slot] += (double)value * (double)value / events;
    }
    for (int side = 0; side < 2; side++) {
        bool counts_samples = !report->sides[side].has_text || series->unit == VALUE_SAMPLES;
        if (counts_samples && squares[side] > 0)
            baseline.samples[side] = (double)baseline.totals[side] * (double)baseline.totals[side] / squares[side];
    }
    return baseline;
}

double baseline__change(const struct baseline *baseline, const uint64_t values[2])
{
    return percent(values[1], baseline->totals[1]) - percent(values[0], baseline->totals[0]);
}

// A z-test of two proportions. The variance from each side's own share is 0 for a share of 0 or 1, and the pooled one
// is too small if the side with fewer samples has the larger share. So the larger of the two counts.
bool baseline__is_significant(const struct baseline *baseline, const uint64_t values[2])
{
    const double *n = baseline->samples;
    if (n[0] <= 0 || n[1] <= 0)
        return false;
    double before = percent(values[0], baseline->totals[0]) / 100,
           after = percent(values[1], baseline->totals[1]) / 100;
    double pooled = (before * n[0] + after * n[1]) / (n[0] + n[1]);
    double variance =
        fmax(before * (1 - before) / n[0] + after * (1 - after) / n[1], pooled * (1 - pooled) * (1 / n[0] + 1 / n[1]));
    return fabs(after - before) > SIGNIFICANT_ERRORS * sqrt(variance);
}
