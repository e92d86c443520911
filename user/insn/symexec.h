// Follows machine code forward from where a thread stands, without running it, and keeps account of the stack.
//
// Generated code has no call-frame information, and an interrupted thread may be anywhere in it: half way through a
// prologue, between a push and its pop, in a stub that has no frame. But whatever the code has done to the stack, it
// is about to undo, so the way to its return says where the return address is now.
#pragma once

#include "insn/remote_mem.h"
#include "insn/sym_value.h"

enum symexec_event {
    SYMEXEC_INSTRUCTION,   // about to take the instruction at `address`
    SYMEXEC_RETURN,        // these end a path, and leave the state as it was before the instruction
    SYMEXEC_JUMP_OUT,      //   a direct jump out of bounds
    SYMEXEC_JUMP_INDIRECT, //   to `target`
    SYMEXEC_DEAD_END,      //   a trap, an instruction that is not understood, or where another path has been
};

enum symexec_passage {
    SYMEXEC_STOPS,
    SYMEXEC_PASSES,
    SYMEXEC_TAKES_IN, // passes, and the callee's instructions up to its first branch count as the path's
};

struct symexec;

struct symexec_point {
    enum symexec_event event;
    uint64_t address;
    bool after_call;  // `address` is the return address of a call on this path
    bool has_called;  // the path has passed a call
    bool jumped_back; // the path has taken an unconditional jump to a lower address
    struct sym_value target;
    uint32_t popped; // SYMEXEC_RETURN: bytes that it drops besides the return address
};

struct symexec_search {
    uint64_t start;
    uint64_t low, high; // the code to stay within
    // Returns true to end the search.
    bool (*visit)(void *context, const struct symexec *symexec, const struct symexec_point *point);
    void *context;
    // If set, is asked what to do at each call. `callee` is 0 for an indirect call.
    enum symexec_passage (*passes_call)(void *context, const struct symexec *symexec, uint64_t callee);
};

struct symexec *symexec__new(void);
void symexec__free(struct symexec *symexec);

// Tries every path, falling through branches first, for a bounded number of instructions. True if `visit` ended it.
bool symexec__search(struct symexec *symexec, struct remote_mem *remote, const struct symexec_search *search);

// For `visit`: the state at the point that it was given.
uint64_t symexec__address(const struct symexec *symexec);
struct sym_value symexec__register(const struct symexec *symexec, int number);
struct sym_value symexec__load(const struct symexec *symexec, struct sym_value address);
// Whether the path has put the value that a register had at the start at an offset from the stack pointer.
bool symexec__has_pushed(const struct symexec *symexec, int number);
// A bit for each register that has the value it had at the start.
uint32_t symexec__unchanged(const struct symexec *symexec);
// The route if the code returned now, as it also does when it ends in a jump to another routine.
struct unwind_candidate symexec__returning(const struct symexec *symexec);
// The route if the stack pointer were now at the foot of a frame of this size, which ends in fp and return address.
struct unwind_candidate symexec__framed(const struct symexec *symexec, int32_t frame_bytes);

// The same two for the place where the thread stands, and the route along the frame pointer.
struct unwind_candidate candidate_returning(void);
struct unwind_candidate candidate_framed(int32_t frame_bytes);
struct unwind_candidate candidate_framed_at(struct sym_value foot, int32_t frame_bytes);
struct unwind_candidate candidate_by_frame_pointer(void);

// Whether the instruction that ends at `address` can be a call.
bool code_follows_call(struct remote_mem *remote, uint64_t address);
