// A walk under way: where it stands, and the frames that it has passed.
#pragma once

#include "frame/pc_info.h"
#include "insn/cpu.h"

// Where a thread that has left Java left it. The JVM records this for its own walks.
struct anchor {
    uint64_t sp, pc, fp;
};

struct unwind_state {
    struct cursor cursor;
    struct stack_bytes stack;
    const struct frame **frames; // innermost first
    size_t depth, max_depth;
    bool unnamed; // a marker stands for some frames

    bool rebuilding;      // the next frames may be ones that deoptimisation has yet to fill in
    uint32_t named_ahead; // this many of those have had their names from the compiled frame that they replace
    bool may_be_pushing;  // and some of them may not be on the stack yet

    struct anchor anchor; // the next one up the stack; its sp is 0 if there is none
    size_t java_depth;    // as far as the thread's outermost Java frame, once that has been passed; else 0
};

// Counts frames past the limit without keeping them.
static inline void unwind_state__add(struct unwind_state *state, const struct frame *frame)
{
    if (state->depth < state->max_depth)
        state->frames[state->depth] = frame;
    state->depth++;
}

static inline void unwind_state__move(struct unwind_state *state, uint64_t pc, uint64_t sp, uint64_t fp, bool knows_fp)
{
    struct cursor *cursor = &state->cursor;
    cursor->registers[REGISTER_PC] = code_address(pc);
    cursor->registers[REGISTER_SP] = sp;
    cursor->registers[REGISTER_FP] = fp;
    cursor->known = 1ULL << REGISTER_PC | 1ULL << REGISTER_SP | (uint64_t)knows_fp << REGISTER_FP;
    cursor->interrupted = false;
}

// Steps over a frame that ends at `end`, in the caller's frame pointer and the return address.
static inline bool unwind_state__leave_frame(struct unwind_state *state, uint64_t end)
{
    uint64_t pc, fp;
    if (!stack_bytes__word(&state->stack, end - sizeof(pc), &pc) ||
        !stack_bytes__word(&state->stack, end - sizeof(pc) - sizeof(fp), &fp))
        return false;
    unwind_state__move(state, pc, end, fp, true);
    return true;
}
