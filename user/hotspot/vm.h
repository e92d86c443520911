// What the parts that read one HotSpot have in common.
#pragma once

#include "base/credit.h"
#include "hotspot/watch.h"
#include "machine/flow.h"
#include "profile/profile.h"

struct vm {
    struct profile *profile;
    struct pages *pages;
    struct flow *flow;
    struct layout layout;
    struct history history;
    struct watchlist watchlist;
    bool debug_non_safepoints;
    struct credit credit; // it can show new code and methods in every sample, each as dear to read as it likes
};

// What came of looking for something as it was when a sample was taken.
enum finding {
    FINDING_PROVEN,
    FINDING_UNPROVEN, // it may have been freed since, and what is there now says nothing
    FINDING_NOTHING,  // there was no such thing at that address
};
