// Call-frame information that is right only at calls. For arm64, LLVM 14 and older describe a function's whole frame
// in one step at the end of its prologue, and say nothing of epilogues or of the ways that make no frame.
#pragma once

#include "machine/flow.h"
#include "native/extent.h"
#include "native/rule_draft.h"
#include "native/span.h"

struct coarse_function {
    const struct extent *code;
    struct pages *pages; // of the code
    struct span span;
    uint64_t prologue_end;    // its start, if the information knows of no frame
    struct rule_draft framed; // the rule from there on
};

// The rule for a pc, or a return address less one. False, and the draft is spoilt, where the code does not settle it.
bool coarse_function__rule(const struct coarse_function *function, struct flow *flow, uint64_t address,
                           struct rule_draft *draft);
