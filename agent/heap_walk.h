// One walk of the heap from the GC roots (JVMTI FollowReferences), which records each object's parent. The JVM is
// paused throughout.
#pragma once

#include "agent/jvm.h"
#include "agent/protocol.h"

#define NODE_ROOT WIRE_NONE
#define NODE_UNREACHED (WIRE_NONE - 1)

// An object. The first nodes are the classes; then comes one for each slot of the tracked objects; then the rest.
struct node {
    uint32_t parent;  // the node that refers to it, or one of the two above
    uint32_t class;   // a node, or WIRE_NONE
    int32_t index;    // of the field or element, in the parent
    int32_t length;   // if it is an array
    uint8_t kind;     // of the reference: a jvmtiHeapReferenceKind
    bool provisional; // a stack or JNI root holds it, and a better parent may yet be found
};

struct heap_walk {
    jclass *classes; // local references, in the caller's frame
    uint32_t class_count;
    struct node *nodes;
    struct wire_searched outcome;
};

// Call it only while the callback guard is closed. Returns false if the JVM refuses.
bool heap_walk__run(struct heap_walk *walk, JavaVM *vm, JNIEnv *jni, uint64_t limit_ns);
void heap_walk__free(struct heap_walk *walk);
