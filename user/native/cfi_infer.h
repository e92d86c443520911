// Infers unwind rules for native code that has no CFI, such as nearly all of musl, by symbolic execution of its
// instructions.
#pragma once

#include "native/sync_cfi.h"

// Scratch space, for one thread.
struct cfi_infer;

struct cfi_infer_query {
    const struct file_range *code; // the segment that contains the address
    uint64_t address;              // a pc, or a return address minus one
    uint64_t program_entry;
    uint64_t function; // the function's entry, or 0; if 0, it is set when the code reveals it
};

struct cfi_infer *cfi_infer__new(void);
void cfi_infer__free(struct cfi_infer *infer);

// Returns false if the code does not determine a rule. Takes a few milliseconds at most.
bool cfi_infer__rule(struct cfi_infer *infer, struct cfi_infer_query *query, struct rule_builder *builder);
// The same for a function whose CFI is correct only at calls: see sync_cfi.h. Sets `function->remote`.
bool cfi_infer__refine(struct cfi_infer *infer, struct sync_cfi_function *function, uint64_t address,
                       struct rule_builder *builder);
