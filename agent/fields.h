// The numbers by which JVMTI's heap walk names fields: first come those of all the interfaces that a class has, and
// then those of each class from Object down.
#pragma once

#include "agent/jvm.h"

// The number of the first field that `declarer`, which is `class` or a superclass of it, declares; or -1.
jint fields__first(JNIEnv *jni, jclass class, jclass declarer);
// For jvmti_call__free; NULL if unknown.
char *fields__name(JNIEnv *jni, jclass class, jint number);

// Whether an object of this class, which is no array, has a field that can refer to another. True if that is unknown.
bool fields__has_references(JNIEnv *jni, jclass class);
