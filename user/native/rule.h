// An unwind rule: how to compute the caller's registers at one address of native code. It is a compact form of one row
// of the DWARF CFI table. rule_builder.h creates rules.
#pragma once

#include "frame/cursor.h"

struct rule;

enum step_result {
    STEP_CALLER,      // the cursor now describes the caller
    STEP_ROOT,        // this is the thread's outermost frame
    STEP_OFF_STACK,   // the rule needs stack bytes that the snapshot does not have
    STEP_NO_REGISTER, // the rule needs a register whose value is unknown
    STEP_BAD_RULE,    // the rule is malformed, or gives an impossible caller
};

// Applies a rule. Allocates nothing and makes no system call. Changes the cursor only if it returns STEP_CALLER.
enum step_result rule__step(const struct rule *rule, struct cursor *cursor, const struct stack_bytes *stack);
