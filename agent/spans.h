// Reads the calling thread's current OpenTelemetry span through JNI. It runs none of the application's code.
#pragma once

#include "agent/jvm.h"
#include "agent/protocol.h"

#define SPAN_NAME_CHARS 190 // weft keeps no more

struct current_span {
    struct wire_span ids;   // all 0 if there is none
    char *name, *root_name; // or NULL
};

// On the agent's thread, before the callback guard opens. Returns whether the JVM's thread-locals can be read.
bool spans__start(JNIEnv *jni);
// Call it inside the callback guard, with no exception pending. `thread` is the calling one.
struct current_span current_span__read(JNIEnv *jni, jthread thread);
void current_span__free(struct current_span *span);
