// Maps Java threads to kernel thread ids (tids), and sends weft each thread's name and ids.
#pragma once

#include "agent/jvm.h"

void threads__start(JNIEnv *jni);
void threads__stop(JNIEnv *jni);

// On the agent's thread, at each tick. Now and then it looks for threads that are new or renamed.
void threads__rescan(JNIEnv *jni);
// On the agent's thread. Returns a local reference to the thread with that tid, or NULL.
jthread threads__find(JNIEnv *jni, uint32_t tid);

// Inside the callback guard: sends the calling thread's name, unless that was done since the last rescan.
void threads__announce(JNIEnv *jni, jthread thread);
// Inside the callback guard, on the thread itself: sends its name in any case.
void threads__began(JNIEnv *jni, jthread thread);
void JNICALL threads__on_end(jvmtiEnv *env, JNIEnv *jni, jthread thread);
