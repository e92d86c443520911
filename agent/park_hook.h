// Parks have no JVMTI event, so Unsafe.park is bound to a function of the agent's, once and for good.
#pragma once

#include "agent/jvm.h"

typedef void JNICALL park_function(JNIEnv *jni, jobject unsafe, jboolean absolute, jlong time);

// What the replacement must call: the JVM's own function, or the one that another profiler has bound since.
// It is set before the replacement can be called.
extern park_function *_Atomic next_park;

// By the agent's thread. Returns whether the replacement is bound.
bool hook_park(JNIEnv *jni, park_function *replacement);

void JNICALL park_hook__on_bind(jvmtiEnv *env, JNIEnv *jni, jthread thread, jmethodID method, void *address,
                                void **new_address);
