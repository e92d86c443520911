// Finds and sends the paths from the GC roots to live objects (--live-roots), for the allocation sites that retain
// most.
#pragma once

#include "agent/jvm.h"

// Call it only while the callback guard is closed. Pauses the JVM for at most about `limit_ns`.
void roots__send(JavaVM *vm, JNIEnv *jni, uint64_t limit_ns);
