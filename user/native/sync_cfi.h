// Unwinds functions with synchronous CFI, which is correct only at calls. On arm64, LLVM 14 and older describe a
// function's whole frame in one row at the end of its prologue, and describe neither epilogues nor paths that make no
// frame.
#pragma once

#include "elf/file_range.h"
#include "elf/span.h"
#include "insn/symexec.h"
#include "native/rule_builder.h"

struct sync_cfi_function {
    const struct file_range *code;
    struct remote_mem *remote; // reads `code`
    struct span span;
    uint64_t prologue_end;      // the function's start, if the CFI describes no frame
    struct rule_builder framed; // the CFI's rule from `prologue_end` on
};

// Builds the rule for a pc, or a return address minus one. If the code does not determine it, returns false and leaves
// `builder` undefined.
bool sync_cfi_function__rule(const struct sync_cfi_function *function, struct symexec *symexec, uint64_t address,
                             struct rule_builder *builder);
