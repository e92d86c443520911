// Keeps the classes of OpenTelemetry's Java library that the JVM has loaded, with the ids of their private fields.
// bpf/span_walk.h says how they lead to a thread's span.
#pragma once

#include "agent/jvm.h"

enum span_role {
    ROLE_STORAGE,
    ROLE_CONTEXT,
    ROLE_SPAN_KEY,
    ROLE_ROOT_KEY,
    ROLE_RECORDING_SPAN,
    ROLE_PROPAGATED_SPAN,
    ROLE_IDS,
    ROLE_COUNT,
};

// Indexes of `fields`. The first four roles have one field, and a span that does not record has only SPAN_IDS.
enum { SPAN_IDS, SPAN_NAME, SPAN_PARENT_IDS, SPAN_END_TIME };
enum { IDS_TRACE, IDS_SPAN, IDS_IS_REMOTE, IDS_IS_VALID, MAX_ROLE_FIELDS };

struct library_class {
    jweak class; // weak, so that its loader can be unloaded
    enum span_role role;
    bool is_of_agent; // the OpenTelemetry agent's copy of the API, to which the application's is bridged
    jfieldID fields[MAX_ROLE_FIELDS];
};

// These two run on the agent's thread: the first once the callback guard is open, the second once it is closed.
void span_classes__start(JNIEnv *jni);
void span_classes__stop(JNIEnv *jni);
void JNICALL span_classes__on_prepare(jvmtiEnv *env, JNIEnv *jni, jthread thread, jclass class);

// Call it inside the callback guard. The count is 0 unless there is a storage, and all classes have their fields.
const struct library_class *span_classes__all(size_t *count);
