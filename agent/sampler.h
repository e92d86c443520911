// Decides which allocations are samples, and what they weigh.
//
// HotSpot's own sampler is biased. Up to JDK 24 it charges a thread for all of a TLAB that a GC retires half used, and
// passes over objects that do not fit into the TLAB. From JDK 25 it charges a thread for what it allocated before
// sampling began. So the agent places the samples itself, in the JVM's exact count of each thread's bytes, and has the
// JVM call back in time for the next one.
#pragma once

#include "agent/jvm.h"

// These three run on the agent's thread. Call the first once the JVM's sampler is on. It returns false if this JVM must
// be left to place the samples, and it may change the sampling interval.
bool sampler__start(JavaVM *vm, JNIEnv *jni);
// Once the callback guard is open and ThreadEnd is enabled: registers the threads that already exist.
void sampler__add_existing_threads(JNIEnv *jni);
// Once the callback guard is closed, and while ThreadEnd is still enabled.
void sampler__stop(JNIEnv *jni);

// On each thread as it ends, outside the callback guard.
void sampler__end_thread(JNIEnv *jni);

// The others act on the calling thread, inside the callback guard.

// Starts counting the thread's bytes from now.
void sampler__begin_thread(JNIEnv *jni);
// For each SampledObjectAlloc callback. False if the object is no sample. The weight is 0 if the JVM places the
// samples.
bool sampler__weigh(JNIEnv *jni, uint64_t size, uint64_t *weight);
// What the thread allocates between these two calls is the agent's doing, and is neither sampled nor counted.
void sampler__pause(JNIEnv *jni);
void sampler__resume(JNIEnv *jni);
