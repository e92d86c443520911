// Reports GC pauses, and works out which of the tracked objects a GC has examined.
#pragma once

#include "agent/jvm.h"
#include "agent/protocol.h"

// With `live`, it also detects completed GCs, for live-object tracking.
void gc__start(JNIEnv *jni, bool live);
void gc__stop(JNIEnv *jni);

struct wire_progress gc__progress(void);
// On the agent's thread. Stores the heap's used and committed bytes in the channel.
void gc__measure_heap(JNIEnv *jni);

// On the agent's thread, whenever it wakes. If a GC has examined the tracked objects, sweeps them: reports and drops
// the dead ones. Sweeps are rate-limited unless `urgent`.
void gc__follow(JNIEnv *jni, bool urgent);
// Forces a full GC, and then sweeps.
void gc__force(JNIEnv *jni);

void JNICALL gc__on_start(jvmtiEnv *env);
void JNICALL gc__on_finish(jvmtiEnv *env);
