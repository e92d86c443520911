// Answers weft's requests for a thread's Java stack (--java-stacks=agent), on a JVM whose frames weft cannot unwind.
#pragma once

#include "agent/jvm.h"

void java_stacks__start(void);
// On the agent's thread, whenever it wakes.
void java_stacks__answer(JNIEnv *jni);
