// The table of sampled objects that are tracked until they die. It holds little but weak references: weft keeps the
// stacks and weights, by slot. protocol.h explains how the table is thinned.
#pragma once

#include "agent/humongous.h"
#include "agent/jvm.h"
#include "agent/protocol.h"
#include "agent/retention.h"

struct tracked_object {
    // One of these two is set, or neither in a free slot.
    jweak reference;
    struct humongous *humongous;
    struct charge charge;
    uint32_t site;
    uint32_t pauses;    // the number of GC pauses before it was allocated
    uint32_t kilobytes; // roughly what the sample stands for; weft has the exact weight
    uint8_t rank;
    bool lent; // the agent's thread is using `reference` outside the lock, and deletes it if the slot is taken
};

bool live_objects__start(uint32_t capacity);
void live_objects__stop(JNIEnv *jni);

// A sample takes three steps: prepare, add and discard. The first needs the size and GC progress in `sample`, and the
// class's signature or NULL.
struct tracked_object live_objects__prepare(JNIEnv *jni, jobject object, jclass class, const char *signature,
                                            struct wire_allocation *sample);
// Under the ring's lock. Completes `sample`, which must then be sent. Leaves in `object` what is to be discarded: that
// object, the one whose slot it has taken, or nothing.
void live_objects__add(struct tracked_object *object, uint32_t site, struct wire_allocation *sample);
// Call it even if live_objects__add was skipped.
void live_objects__discard(JNIEnv *jni, const struct tracked_object *object);

// On the agent's thread: reports and drops the dead objects. False if the ring had no room for all of them.
bool live_objects__sweep(JNIEnv *jni);
// On the agent's thread: drops objects until the garbage that they may keep in the heap fits its budget. Objects
// allocated before `wholly_examined_pauses` have survived a full GC, so they are not garbage and cost nothing.
void live_objects__thin(JNIEnv *jni, uint32_t wholly_examined_pauses);

// Call these only while the callback guard is closed. live_objects__at returns NULL for an empty slot.
uint32_t live_objects__slots(void);
const struct tracked_object *live_objects__at(uint32_t slot);
