// The few methods that account for the significant changes of a comparison. A change shows in every caller and in many
// callees of the method that is behind it, so a plain ranking by inclusive time lists one change many times.
#pragma once

#include "report/significance.h"

// A change of fewer points is not worth a headline, however sure it is.
#define MIN_LEADING_CHANGE 1.0
#define LEADING_CHANGES 3 // of each kind, in each direction

struct change {
    const struct symbol *name;
    uint64_t values[2];          // inclusive
    const struct symbol *callee; // the one that it calls directly and that has most of the change, or NULL
};
typedef ARRAY(struct change) change_array;

// Returns up to `limit` methods that grew, and as many that shrank. Each is significant by itself, and also without
// the stacks of those before it.
change_array leading_changes(const line_array *lines, struct frame_names *naming, const struct baseline *baseline,
                             size_t limit);
