// Walks the frozen frames of a virtual thread: those that a yield moved into stack chunks on the Java heap, and that a
// snapshot has a copy of. They are ordinary compiled and interpreted frames, except that an interpreted frame's
// pointers into the stack are stored as offsets, so that the GC can move the chunk.
#pragma once

#include "unwind/pc_cache.h"

// Adds the callers of a mounted thread's oldest frame on the stack, or a marker frame. `at_barrier` is true if that
// frame returns to HotSpot's return barrier, and false if the thread is in the stub that thaws frames.
void frozen_add_callers(struct pc_cache *cache, const struct snapshot *snapshot, const struct epoch_stamp *stamp,
                        bool at_barrier, struct unwind_state *state);
// Adds all frames of an unmounted thread, or a marker frame.
void frozen_add_all(struct pc_cache *cache, const struct snapshot *snapshot, const struct epoch_stamp *stamp,
                    struct unwind_state *state);

// Returns how many of a whole stack's frames are a virtual thread's own, or `depth` if it is not a virtual thread's.
// Without its carrier's frames, the same code has the same stack whichever scheduler ran it, and mounted or not.
size_t depth_without_carrier(const struct frame *const *frames, size_t depth);
