// Allocation sampling, through JVMTI's SampledObjectAlloc event.
#pragma once

#include "agent/jvm.h"

// Returns the wire_feature bits that work. If the JVM has no sampler, or another agent holds it, returns 0 and leaves
// the reason in the channel's `sampler_error`.
uint32_t allocations__start(JavaVM *vm, JNIEnv *jni);
// Releases the sampling capability, which only one agent in a JVM can hold.
void allocations__stop(void);
// HotSpot does not sample a thread until it has used up the TLAB that it had when sampling began. For the main thread,
// that would hide the application's start. This function fills the calling thread's TLAB with garbage.
void allocations__prime(JNIEnv *jni);

void JNICALL allocations__on_sample(jvmtiEnv *env, JNIEnv *jni, jthread thread, jobject object, jclass class,
                                    jlong size);
