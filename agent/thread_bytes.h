// Two numbers that HotSpot keeps for each thread: the bytes that it has allocated, and its sampler's threshold, which
// is how many more it may allocate before the JVM calls back. A `thread` is a JavaThread that cannot end meanwhile.
#pragma once

#include "agent/jvm.h"

// By the agent's thread, while the JVM's sampler is on. Finds both numbers, once in the JVM's life, and leaves the
// sampling interval changed. Nothing below may be called unless this has succeeded.
bool thread_bytes__find(JavaVM *vm, JNIEnv *jni);
// Takes a sample that is part of that search, and says whether it was one.
bool thread_bytes__take_trial(JNIEnv *jni, uint64_t size);

// The calling thread, or the carrier of a virtual one.
uint64_t thread_bytes__current(JNIEnv *jni);

// Exact for the calling thread. Another's can be off by a buffer.
uint64_t thread_bytes__count(JNIEnv *jni, uint64_t thread);
// Has the JVM call back when the thread next needs a buffer.
void thread_bytes__call_at_refill(uint64_t thread);
// For the calling thread: has the JVM call back no later than for the object that follows so many more bytes. `size`
// is that of the object for which it is calling back now, or 0. `was_late` buys more certainty with more calls.
void thread_bytes__call_within(JNIEnv *jni, uint64_t bytes, uint64_t size, bool was_late);
