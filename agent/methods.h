// A set-associative cache of methods. Each method's name and lines are sent to weft once, and frames then refer to the
// method by its slot.
//
// A jmethodID is safe to give to JVMTI only while its class cannot be unloaded, so every id that comes here is of a
// method on the calling thread's own stack. The cache holds each class weakly. An entry is trusted for one epoch, and
// then checked again: its class may have been redefined, or unloaded and the id given to another method.
#pragma once

#include "agent/jvm.h"

bool methods__start(void);
void methods__stop(JNIEnv *jni);

// Starts another epoch. Safe in any callback.
void methods__invalidate(void);
// To be read after the stack was taken.
uint32_t methods__epoch(void);

// Under the ring's lock. Returns the slot, or WIRE_FRAME_UNNAMED if the method has not been validated since `epoch`
// began.
uint16_t methods__find(jmethodID id, uint32_t epoch);
// Without the lock: checks the method's entry, or makes and sends one.
void methods__cache(JNIEnv *jni, jmethodID id, uint32_t epoch);
