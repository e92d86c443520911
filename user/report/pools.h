// Pools of native memory that weft knows by their frames. A pool takes memory in large pieces and shares it out, so the
// caller that happened to extend it says nothing about who holds that memory.
#pragma once

#include "model/dictionary.h"

struct pool {
    const char *name;      // of the made-up frame that stands for the pool
    const char *advice;    // on finding out why it grows
    bool grows_in_warm_up; // in every JVM, so that a short recording cannot tell that from a leak
};

// The pool that the stack extends, or NULL.
const struct pool *pool_extended_by(const struct stack *stack);
// The pool that a made-up frame stands for, or NULL.
const struct pool *pool_of_frame(const struct frame *frame);
