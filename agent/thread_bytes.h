// Reads and sets two numbers that HotSpot keeps for each thread: the bytes that it has allocated, and its sampler's
// threshold, which is how many more it may allocate before the JVM calls back. Each `thread` argument is a JavaThread
// that must not end during the call.
#pragma once

#include "agent/jvm.h"

// On the agent's thread, while the JVM's sampler is on. Locates both numbers, once, and leaves the sampling interval
// changed. Nothing below may be called unless this has succeeded.
bool thread_bytes__find(JavaVM *vm, JNIEnv *jni);
// Returns true if the callback belongs to the check that thread_bytes__find makes, and so is no sample.
bool thread_bytes__take_trial(JNIEnv *jni, uint64_t size);

// The calling thread, or the carrier of a virtual one.
uint64_t thread_bytes__current(JNIEnv *jni);

// Exact for the calling thread. Another thread's count can be off by a TLAB.
uint64_t thread_bytes__count(JNIEnv *jni, uint64_t thread);
// Has the JVM call back when the thread next needs a TLAB.
void thread_bytes__call_at_refill(uint64_t thread);
// For the calling thread: has the JVM call back no later than for the object that follows `bytes` more bytes. `size` is
// that of the object of the present callback, or 0. With `was_late`, callbacks come more often, to miss fewer points.
void thread_bytes__call_within(JNIEnv *jni, uint64_t bytes, uint64_t size, bool was_late);
