// Follows machine code forward from where a thread stands, without running it, and keeps account of the stack.
//
// Generated code has no call-frame information, and an interrupted thread may be anywhere in it: half way through a
// prologue, between a push and its pop, in a stub that has no frame. But whatever the code has done to the stack, it
// is about to undo, so the way to its return says where the return address is now.
#pragma once

#include "machine/pages.h"
#include "machine/value.h"

enum flow_event {
    FLOW_INSTRUCTION,   // about to take the instruction at `address`
    FLOW_RETURN,        // these end a path, and leave the state as it was before the instruction
    FLOW_JUMP_OUT,      //   a direct jump out of bounds
    FLOW_JUMP_INDIRECT, //   to `target`
    FLOW_DEAD_END,      //   a trap, an instruction that is not understood, or where another path has been
};

enum flow_passage {
    FLOW_STOPS,
    FLOW_PASSES,
    FLOW_TAKES_IN, // passes, and the callee's instructions up to its first branch count as the path's
};

struct flow;

struct flow_point {
    enum flow_event event;
    uint64_t address;
    bool after_call;  // `address` is the return address of a call on this path
    bool has_called;  // the path has passed a call
    bool jumped_back; // the path has taken an unconditional jump to a lower address
    struct value target;
    uint32_t popped; // FLOW_RETURN: bytes that it drops besides the return address
};

struct flow_search {
    uint64_t start;
    uint64_t low, high; // the code to stay within
    // Returns true to end the search.
    bool (*visit)(void *context, const struct flow *flow, const struct flow_point *point);
    void *context;
    // If set, is asked what to do at each call. `callee` is 0 for an indirect call.
    enum flow_passage (*passes_call)(void *context, const struct flow *flow, uint64_t callee);
};

struct flow *flow__new(void);
void flow__free(struct flow *flow);

// Tries every path, falling through branches first, for a bounded number of instructions. True if `visit` ended it.
bool flow__search(struct flow *flow, struct pages *pages, const struct flow_search *search);

// For `visit`: the state at the point that it was given.
uint64_t flow__address(const struct flow *flow);
struct value flow__register(const struct flow *flow, int number);
struct value flow__load(const struct flow *flow, struct value address);
// Whether the path has put the value that a register had at the start at an offset from the stack pointer.
bool flow__has_pushed(const struct flow *flow, int number);
// A bit for each register that has the value it had at the start.
uint32_t flow__unchanged(const struct flow *flow);
// The route if the code returned now, as it also does when it ends in a jump to another routine.
struct route flow__returning(const struct flow *flow);
// The route if the stack pointer were now at the foot of a frame of this size, which ends in fp and return address.
struct route flow__framed(const struct flow *flow, int32_t frame_bytes);

// The same two for the place where the thread stands, and the route along the frame pointer.
struct route route_returning(void);
struct route route_framed(int32_t frame_bytes);
struct route route_framed_at(struct value foot, int32_t frame_bytes);
struct route route_by_frame_pointer(void);

// Whether the instruction that ends at `address` can be a call.
bool code_follows_call(struct pages *pages, uint64_t address);
