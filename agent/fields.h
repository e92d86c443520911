// Maps the field indexes of JVMTI's heap walk to fields. JVMTI numbers the fields of all of a class's interfaces first,
// and then those of each class from Object down.
#pragma once

#include "agent/jvm.h"

// The index of the first field that `declarer` declares, or -1. `declarer` is `class` or one of its superclasses.
jint fields__first(JNIEnv *jni, jclass class, jclass declarer);
// Returns NULL if the name is unknown. Free the result with jvmti_call__free.
char *fields__name(JNIEnv *jni, jclass class, jint number);

// Whether instances of `class`, which is not an array, have a reference field. True if that cannot be found out.
bool fields__has_references(JNIEnv *jni, jclass class);
