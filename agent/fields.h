// The numbers by which JVMTI's heap walk names fields: first come those of all the interfaces that a class has, and
// then those of each class from Object down.
#pragma once

#include "agent/jvm.h"

// The number of the first field that `declarer`, which is `class` or a superclass of it, declares; or -1.
jint fields__first(JNIEnv *jni, jclass class, jclass declarer);
// For guard__free; NULL if unknown.
char *fields__name(JNIEnv *jni, jclass class, jint number);
