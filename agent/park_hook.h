// Hooks Unsafe.park, for which JVMTI has no event, by binding the native method to a function of the agent. The hook
// stays for the life of the JVM.
#pragma once

#include "agent/jvm.h"

typedef void JNICALL park_function(JNIEnv *jni, jobject unsafe, jboolean absolute, jlong time);

// On the agent's thread. Returns whether `handler` is now called in place of Unsafe.park.
bool park_hook__install(JNIEnv *jni, park_function *handler);
// The handler must call this to park. It calls the JVM's own function, or the one that another profiler has bound.
void park_hook__call_next(JNIEnv *jni, jobject unsafe, jboolean absolute, jlong time);

void JNICALL park_hook__on_bind(jvmtiEnv *env, JNIEnv *jni, jthread thread, jmethodID method, void *address,
                                void **new_address);
