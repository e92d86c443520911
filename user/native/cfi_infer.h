// Rules for code that has no call-frame information, as nearly all of musl has none, read off its instructions.
#pragma once

#include "native/sync_cfi.h"

// Scratch space, for one thread.
struct cfi_infer;

struct cfi_infer_query {
    const struct file_range *code; // the segment that has the address
    uint64_t address;              // a pc, or a return address less one
    uint64_t program_entry;
    uint64_t function; // where the function is entered, or 0; set if it was 0 and the code shows it
};

struct cfi_infer *cfi_infer__new(void);
void cfi_infer__free(struct cfi_infer *infer_scratch);

// False where the code does not settle it. Takes a few milliseconds at most.
bool cfi_infer__rule(struct cfi_infer *infer_scratch, struct cfi_infer_query *query, struct rule_builder *builder);
// The same for code whose information is right only at calls. Sets the function's pages.
bool cfi_infer__refine(struct cfi_infer *infer_scratch, struct sync_cfi_function *function, uint64_t address,
                       struct rule_builder *builder);
