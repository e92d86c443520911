// Whether a change between the two sides of a comparison is more than sampling noise. The text and the page both use
// this test.
#pragma once

#include "report/report.h"

// A comparison looks at thousands of methods. At two standard errors, one in twenty would pass by chance.
#define SIGNIFICANT_ERRORS 4

// What the shares of one series are measured against. Index 0 is before, and 1 after.
struct baseline {
    uint64_t totals[2];  // in the series' unit, without idle buckets unless the options show them
    uint64_t weights[2]; // the same buckets' nanoseconds, bytes or occurrences
    // Kish's effective sample size, (sum of weights)^2 / sum of squared weights: a few long waits count as few, however
    // many short ones there are. 0 if it is unknown, as for collapsed text of bytes or nanoseconds.
    double samples[2];
};

struct baseline baseline_of(const struct report *report, const struct series *series);

// The share of `values` after, less their share before, in percentage points.
double baseline__change(const struct baseline *baseline, const uint64_t values[2]);
// Whether that change is at least SIGNIFICANT_ERRORS standard errors. Never true if a sample size is unknown.
bool baseline__is_significant(const struct baseline *baseline, const uint64_t values[2]);
