// The state of one stack walk: the cursor, and the frames collected so far. Both the generic walker (unwind/walk.c) and
// the steps over HotSpot's frames (hotspot/frames.c) update it.
#pragma once

#include "frame/pc_info.h"
#include "insn/cpu.h"

// HotSpot's JavaFrameAnchor: the last Java frame of a thread that is now in native or VM code.
struct anchor {
    uint64_t sp, pc, fp;
};

struct unwind_state {
    struct cursor cursor;
    struct stack_bytes stack;
    const struct frame **frames; // innermost first
    size_t depth, max_depth;
    size_t locking_frame; // see `struct walk`
    bool unnamed;         // a marker frame stands in for one or more real frames

    bool rebuilding;      // the next frames may be ones that deoptimization has not filled in yet
    uint32_t named_ahead; // how many of those frames were already named from the compiled frame they replace
    bool may_be_pushing;  // the deoptimization stub may not have pushed all of those frames yet

    struct anchor anchor; // the next anchor towards the root; its sp is 0 if there is none
    size_t java_depth;    // the depth at the thread's outermost Java frame; 0 until that frame is passed
};

// Appends a frame. Frames past the limit are counted but not stored.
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

// Steps over a frame whose last two words, just below `end`, are the caller's frame pointer and the return address.
static inline bool unwind_state__leave_frame(struct unwind_state *state, uint64_t end)
{
    uint64_t pc, fp;
    if (!stack_bytes__word(&state->stack, end - sizeof(pc), &pc) ||
        !stack_bytes__word(&state->stack, end - sizeof(pc) - sizeof(fp), &fp))
        return false;
    unwind_state__move(state, pc, end, fp, true);
    return true;
}
