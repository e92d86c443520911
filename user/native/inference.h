// Rules for code that has no call-frame information, as nearly all of musl has none, read off its instructions.
#pragma once

#include "native/coarse.h"

// Scratch space, for one thread.
struct inference;

struct inference_question {
    const struct extent *code; // the segment that has the address
    uint64_t address;          // a pc, or a return address less one
    uint64_t program_entry;
    uint64_t function; // where the function is entered, or 0; set if it was 0 and the code shows it
};

struct inference *inference__new(void);
void inference__free(struct inference *inference);

// False where the code does not settle it. Takes a few milliseconds at most.
bool inference__rule(struct inference *inference, struct inference_question *question, struct rule_draft *draft);
// The same for code whose information is right only at calls. Sets the function's pages.
bool inference__refine(struct inference *inference, struct coarse_function *function, uint64_t address,
                       struct rule_draft *draft);
