// Maps Java threads to kernel thread ids (tids), and sends weft each thread's name and ids.
#pragma once

#include "agent/jvm.h"

void threads__start(JNIEnv *jni);
void threads__stop(JNIEnv *jni);

// On the agent's thread, at each tick. Now and then it looks for threads that are new or renamed.
void threads__rescan(JNIEnv *jni);
// On the agent's thread. Returns a local reference to the thread with that tid, or NULL.
jthread threads__find(JNIEnv *jni, uint32_t tid);

#define VIRTUAL_NAME_CHARS 80

struct virtual_identity {
    uint64_t java_id; // 0 for a platform thread
    char name[3 * VIRTUAL_NAME_CHARS + 1];
};

// Inside the callback guard: fills in the zeroed `identity` if the calling thread is virtual.
void threads__identify_virtual(JNIEnv *jni, jthread thread, struct virtual_identity *identity);
// Inside the callback guard: sends the calling thread's name, unless that was done since the last rescan.
void threads__announce(JNIEnv *jni, jthread thread);
// Inside the callback guard, on the thread itself: sends its name in any case.
void threads__began(JNIEnv *jni, jthread thread);
void JNICALL threads__on_end(jvmtiEnv *env, JNIEnv *jni, jthread thread);
