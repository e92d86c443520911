// How to get from a frame of native code to its caller, as call-frame information says for one address.
#pragma once

#include "frame/cursor.h"

struct rule;

enum step {
    STEP_CALLER,      // the cursor is now the caller's
    STEP_ROOT,        // the thread has no further frame
    STEP_OFF_STACK,   // needs bytes that the snapshot does not have
    STEP_NO_REGISTER, // needs a register whose value is not known
    STEP_BAD_RULE,    // the rule is malformed, or leads nowhere
};

// Allocates nothing and makes no system call. Leaves the cursor alone unless it returns STEP_CALLER.
enum step rule__step(const struct rule *rule, struct cursor *cursor, const struct stack_bytes *stack);
