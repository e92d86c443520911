// Answers the collector's questions for other threads' Java stacks, on a JVM whose frames it cannot read itself.
#pragma once

#include "agent/jvm.h"

void java_stacks__start(void);
// By the agent's thread, whenever it wakes.
void java_stacks__answer(JNIEnv *jni);
