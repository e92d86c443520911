// Lock profiling: records waits for contended monitors, and calls of Unsafe.park that have a blocker object.
#pragma once

#include "agent/jvm.h"

// Returns which of WIRE_MONITORS and WIRE_PARKS work.
uint32_t locks__start(JNIEnv *jni);
void locks__stop(void);

void JNICALL locks__on_contended(jvmtiEnv *env, JNIEnv *jni, jthread thread, jobject object);
void JNICALL locks__on_entered(jvmtiEnv *env, JNIEnv *jni, jthread thread, jobject object);
