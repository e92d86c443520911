// One recording's use of the agent, from taking the capabilities to giving everything back.
#pragma once

#include "agent/jvm.h"

// On the agent's thread, which is attached to the JVM for this long only. Returns when the session has ended.
void session__run(JavaVM *vm, uint32_t number);

// Waits a moment for the session that is wanted to begin, so that the application's first allocations are seen.
void session__await_start(JNIEnv *jni);

void JNICALL session__on_thread_start(jvmtiEnv *env, JNIEnv *jni, jthread thread);
void JNICALL session__on_death(jvmtiEnv *env, JNIEnv *jni);
// No session may begin any more.
bool session__jvm_is_exiting(void);
