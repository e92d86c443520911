// Decides which allocations are samples, and what they weigh.
//
// Left to itself, HotSpot's sampler is biased. Up to JDK 24 it charges a thread for all of a buffer that a collection
// takes away half used, and passes over objects that do not fit into the buffer. From JDK 25 it charges a thread for
// what it allocated before sampling began. So the agent places the samples itself, in the JVM's exact count of each
// thread's bytes, and has the JVM call back in time for the next.
#pragma once

#include "agent/jvm.h"

// These three are for the agent's thread. The first comes when the JVM's sampler is on, and returns false if this JVM
// must be left to place the samples. It may change the sampling interval.
bool sampler__start(JavaVM *vm, JNIEnv *jni);
// Once the gate is open and the ends of threads are reported: takes up the threads that are already there.
void sampler__take_up_threads(JNIEnv *jni);
// Once the gate is closed, and while those ends are still reported.
void sampler__stop(JNIEnv *jni);

// On each thread as it ends, outside the gate.
void sampler__end_thread(JNIEnv *jni);

// The others are for the calling thread, inside the gate.

// What it has allocated so far is not to be counted.
void sampler__begin_thread(JNIEnv *jni);
// For each object that the JVM offers. False if it is no sample. The weight is 0 where the JVM places the samples.
bool sampler__weigh(JNIEnv *jni, uint64_t size, uint64_t *weight);
// What it allocates between these two is the agent's, and is neither sampled nor counted.
void sampler__pause(JNIEnv *jni);
void sampler__resume(JNIEnv *jni);
