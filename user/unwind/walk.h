// The stack walker: unwinds one snapshot's user stack, frame by frame, from the interrupted pc to the thread's root.
#pragma once

#include "unwind/pc_cache.h"
#include "unwind/unwinder.h"

#define THREAD_START_FRAMES 16 // more than the native frames that start a Java thread

// Writes at most `max_frames` frames plus one marker frame, innermost first, and returns the count. `frames` must have
// room for THREAD_START_FRAMES more. Sets the walk's `outcome` and `stack_end`.
size_t walk_user_stack(struct pc_cache *cache, struct walk *walk, const struct frame **frames, size_t max_frames);
