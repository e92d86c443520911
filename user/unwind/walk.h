// The walk of one snapshot's user stack, from the interrupted frame to the thread's root.
#pragma once

#include "unwind/pc_cache.h"
#include "unwind/unwinder.h"

#define THREAD_START_FRAMES 16 // more than the JVM has below a thread's first Java frame

// Gives at most `max_frames` and a marker, innermost first, and returns how many. `frames` has room for
// THREAD_START_FRAMES more. Sets the walk's outcome and stack_end.
size_t walk_user_stack(struct pc_cache *cache, struct walk *walk, const struct frame **frames, size_t max_frames);
