// Allocation samples, from the JVM's own sampler.
#pragma once

#include "agent/jvm.h"

// False, with the reason in the channel, if the JVM has no sampler or another agent holds it.
bool allocations__start(void);
// Gives the sampler back.
void allocations__stop(void);

void JNICALL allocations__on_sample(jvmtiEnv *env, JNIEnv *jni, jthread thread, jobject object, jclass class,
                                    jlong size);
