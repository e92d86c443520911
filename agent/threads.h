// Tells the collector which Java thread has which thread id, and finds the thread that has a given one.
#pragma once

#include "agent/jvm.h"

void threads__start(JNIEnv *jni);
void threads__stop(JNIEnv *jni);

// By the agent's thread, at each tick: now and then looks for threads that are new or renamed.
void threads__rescan(JNIEnv *jni);
// By the agent's thread: a local reference, or NULL.
jthread threads__find(JNIEnv *jni, uint32_t tid);

// Inside the gate: names the calling thread, unless that was done lately.
void threads__announce(JNIEnv *jni, jthread thread);
// Inside the gate, on the thread itself.
void threads__began(JNIEnv *jni, jthread thread);
void JNICALL threads__on_end(jvmtiEnv *env, JNIEnv *jni, jthread thread);
