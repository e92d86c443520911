// Reports the garbage collector's pauses, and finds out which objects it has looked at.
#pragma once

#include "agent/jvm.h"
#include "agent/protocol.h"

// With `live`, follows collections for the sake of tracked objects.
void gc__start(JNIEnv *jni, bool live);
void gc__stop(JNIEnv *jni);

struct wire_progress gc__progress(void);
// By the agent's thread. Leaves the heap's size and use in the channel.
void gc__measure_heap(JNIEnv *jni);

// By the agent's thread, whenever it wakes: sweeps the tracked objects if a collection has looked at them.
// Sweeps are spaced out unless `urgent`.
void gc__follow(JNIEnv *jni, bool urgent);
// Collects the whole heap, and sweeps.
void gc__force(JNIEnv *jni);

void JNICALL gc__on_start(jvmtiEnv *env);
void JNICALL gc__on_finish(jvmtiEnv *env);
