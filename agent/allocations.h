// Allocation samples, from the JVM's own sampler.
#pragma once

#include "agent/jvm.h"

// Returns the features that work. None, with the reason in the channel, if the JVM has no sampler or another agent
// holds it.
uint32_t allocations__start(JavaVM *vm, JNIEnv *jni);
// Gives the sampler back.
void allocations__stop(void);
// The sampler overlooks a thread until it has used up the buffer that it had when sampling began, which for the main
// thread would be all of the application's first moments. This uses it up, with garbage.
void allocations__prime(JNIEnv *jni);

void JNICALL allocations__on_sample(jvmtiEnv *env, JNIEnv *jni, jthread thread, jobject object, jclass class,
                                    jlong size);
