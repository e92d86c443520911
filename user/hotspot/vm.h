// What the parts that read one HotSpot have in common.
#pragma once

#include "base/time_budget.h"
#include "hotspot/guard.h"
#include "insn/symexec.h"
#include "model/dictionary.h"

struct vm {
    struct dictionary *dict;
    struct remote_mem *remote;
    struct symexec *symexec;
    struct vm_offsets offsets;
    struct epochs epochs;
    struct guard_set guards;
    bool debug_non_safepoints;
    struct time_budget
        time_budget; // it can show new code and methods in every sample, each as dear to read as it likes
};

// What came of looking for something as it was when a sample was taken.
enum lookup_result {
    RESULT_VALID,
    RESULT_STALE, // it may have been freed since, and what is there now says nothing
    RESULT_NONE,  // there was no such thing at that address
};
