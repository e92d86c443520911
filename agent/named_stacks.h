// Stacks from StackTraceElements, which need no jmethodIDs. They have no descriptors, and no frames of hidden classes.
#pragma once

#include "agent/ring_writer.h"

// It is put together outside the channel's lock, since that takes calls into the JVM.
struct named_stack {
    char *bytes; // the frames as the wire has them; for free()
    uint32_t size, depth;
    bool truncated;
};

// By the agent's thread. Returns whether this JVM's elements can be read.
bool named_stacks__start(JNIEnv *jni);

// Its depth is 0 on failure.
struct named_stack named_stack__of(JNIEnv *jni, jobjectArray elements);
// The calling thread's, for which this allocates on the Java heap.
struct named_stack named_stack__take(JNIEnv *jni);
