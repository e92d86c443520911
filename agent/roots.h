// Sends the paths by which the GC roots hold the survivors of the sites that retain most.
#pragma once

#include "agent/jvm.h"

// Only while the gate is closed. Pauses the JVM for about `limit_ns` at the most.
void roots__send(JavaVM *vm, JNIEnv *jni, uint64_t limit_ns);
