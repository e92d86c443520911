// Parks have no JVMTI event, so Unsafe.park is bound to a function of the agent's, once and for good.
#pragma once

#include "agent/jvm.h"

typedef void JNICALL park_function(JNIEnv *jni, jobject unsafe, jboolean absolute, jlong time);

// The JVM's own. It is set before the replacement can be called.
extern park_function *_Atomic jvm_park;

// By the agent's thread. Returns whether the replacement is bound, now or by an earlier call.
bool rebind_park(JNIEnv *jni, park_function *replacement);
