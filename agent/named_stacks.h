// Stack traces built from StackTraceElements, which create no jmethodIDs. They lack method descriptors, and the frames
// of hidden classes.
#pragma once

#include "agent/ring_writer.h"

// A stack is encoded outside the ring's lock, since that takes calls into the JVM.
struct named_stack {
    char *bytes; // the frames in the protocol's format; the caller frees them
    uint32_t size, depth;
    bool truncated;
};

// On the agent's thread. Returns whether this JVM's StackTraceElements can be read.
bool named_stacks__start(JNIEnv *jni);

// Its depth is 0 on failure.
struct named_stack named_stack__of(JNIEnv *jni, jobjectArray elements);
// Takes the calling thread's stack. This allocates on the Java heap.
struct named_stack named_stack__take(JNIEnv *jni);
