// Call-frame information that is right only at calls. For arm64, LLVM 14 and older describe a function's whole frame
// in one step at the end of its prologue, and say nothing of epilogues or of the ways that make no frame.
#pragma once

#include "elf/file_range.h"
#include "elf/span.h"
#include "insn/symexec.h"
#include "native/rule_builder.h"

struct sync_cfi_function {
    const struct file_range *code;
    struct remote_mem *remote; // of the code
    struct span span;
    uint64_t prologue_end;      // its start, if the information knows of no frame
    struct rule_builder framed; // the rule from there on
};

// The rule for a pc, or a return address less one. False, and the draft is spoilt, where the code does not settle it.
bool sync_cfi_function__rule(const struct sync_cfi_function *function, struct symexec *symexec, uint64_t address,
                             struct rule_builder *builder);
