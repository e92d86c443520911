// A session is one recording's use of the agent, from acquiring JVMTI capabilities to releasing all that it took.
#pragma once

#include "agent/jvm.h"

// On the agent's thread, which is attached to the JVM for this long only. Returns when the session has ended.
void session__run(JavaVM *vm, uint32_t number);

// At VMInit: waits briefly for a requested session to begin, so that the application's first allocations are seen.
void session__await_start(JNIEnv *jni);

void JNICALL session__on_thread_start(jvmtiEnv *env, JNIEnv *jni, jthread thread);
void JNICALL session__on_death(jvmtiEnv *env, JNIEnv *jni);
// Once this is true, no session may begin.
bool session__jvm_is_exiting(void);
