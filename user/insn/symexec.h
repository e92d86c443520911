// Symbolic execution: follows machine code forward from a pc, without running it, and tracks the registers and the
// stack.
//
// Generated code has no call-frame information, and an interrupted thread may be anywhere in it: halfway through a
// prologue, between a push and its pop, or in a stub that has no frame. But the code is about to undo whatever it has
// done to the stack, so the path to its return shows where the return address is now.
#pragma once

#include "insn/remote_mem.h"
#include "insn/sym_value.h"

enum symexec_event {
    SYMEXEC_INSTRUCTION,   // about to execute the instruction at `address`
    SYMEXEC_RETURN,        // this and the rest end a path, with the state as it was before the instruction
    SYMEXEC_JUMP_OUT,      // a direct jump out of the search's bounds
    SYMEXEC_JUMP_INDIRECT, // an indirect jump, to `target`
    SYMEXEC_DEAD_END,      // a trap, an unknown instruction, or one that another path has visited
};

// What to do at a call instruction: end the path, skip the call, or inline the callee.
enum symexec_call_action {
    SYMEXEC_CALL_STOP,
    SYMEXEC_CALL_SKIP,
    SYMEXEC_CALL_INLINE, // like skipping, but first executes the callee up to its first branch
};

struct symexec;

struct symexec_point {
    enum symexec_event event;
    uint64_t address;
    bool after_call;  // `address` is the return address of a call on this path
    bool has_called;  // the path has skipped a call
    bool jumped_back; // the path has taken an unconditional jump to a lower address
    struct sym_value target;
    uint32_t popped; // SYMEXEC_RETURN: bytes that it pops besides the return address
};

struct symexec_search {
    uint64_t start;
    uint64_t low, high; // the bounds of the code to follow
    // Called before each instruction and at the end of each path. Returns true to end the search.
    bool (*visit)(void *context, const struct symexec *symexec, const struct symexec_point *point);
    void *context;
    // Decides what to do at each call; if NULL, calls are skipped. `callee` is 0 for an indirect call.
    enum symexec_call_action (*on_call)(void *context, const struct symexec *symexec, uint64_t callee);
};

struct symexec *symexec__new(void);
void symexec__free(struct symexec *symexec);

// Explores every path depth first, fall-through before branch, for a bounded number of instructions. Returns true if
// `visit` ended the search.
bool symexec__search(struct symexec *symexec, struct remote_mem *remote, const struct symexec_search *search);

// For use in `visit`: the symbolic state at the current point.
uint64_t symexec__address(const struct symexec *symexec);
struct sym_value symexec__register(const struct symexec *symexec, int number);
struct sym_value symexec__load(const struct symexec *symexec, struct sym_value address);
// Whether the path has stored the register's initial value at an offset from the stack pointer.
bool symexec__has_pushed(const struct symexec *symexec, int number);
// A bit for each register that still has its initial value.
uint32_t symexec__unchanged(const struct symexec *symexec);
// A candidate is a guess at the caller's pc, sp and fp. This one holds if the code returned at this point. It also
// holds for a tail call.
struct unwind_candidate symexec__returning(const struct symexec *symexec);
// The candidate if sp now pointed to a complete frame of this size, whose last two words are fp and the return address.
struct unwind_candidate symexec__framed(const struct symexec *symexec, int32_t frame_bytes);

// The candidates below need no execution. This one holds if the starting pc has no frame, as at a function's entry.
struct unwind_candidate candidate_returning(void);
// This one holds if sp points to a complete frame of this size.
struct unwind_candidate candidate_framed(int32_t frame_bytes);
// This one holds if `frame_sp` does.
struct unwind_candidate candidate_framed_at(struct sym_value frame_sp, int32_t frame_bytes);
// This one follows the chain of frame pointers.
struct unwind_candidate candidate_by_frame_pointer(void);

// Whether the instruction that ends at `address` can be a call.
bool code_follows_call(struct remote_mem *remote, uint64_t address);
