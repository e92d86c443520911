// The sampled objects whose lives are followed. The collector keeps all else about them, by slot. protocol.h says how
// they are thinned.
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
    uint32_t pauses;    // before it was allocated
    uint32_t kilobytes; // roughly what the sample stands for; the collector's weights are the exact ones
    uint8_t rank;
    bool lent; // the agent's thread is using `reference` outside the lock, and deletes it if the slot is taken
};

bool live_objects__start(uint32_t capacity);
void live_objects__stop(JNIEnv *jni);

// A sample takes three steps. This one needs the size and the progress in `sample`, and the class's signature or NULL.
struct tracked_object live_objects__prepare(JNIEnv *jni, jobject object, jclass class, const char *signature,
                                            struct wire_allocation *sample);
// Under the channel's lock. Completes `sample`, which must then be sent. Leaves in `object` what the table does not
// want: that object, the one whose slot it has taken, or none.
void live_objects__add(struct tracked_object *object, uint32_t site, struct wire_allocation *sample);
// Also if the second step was left out.
void live_objects__discard(JNIEnv *jni, const struct tracked_object *object);

// By the agent's thread: reports and forgets the dead. False if the ring had no room for all of them.
bool live_objects__sweep(JNIEnv *jni);
// By the agent's thread: drops objects until the garbage that they may keep in the heap fits its budget. Those from
// before so many pauses have been kept by a collection of the whole heap, and cost nothing.
void live_objects__thin(JNIEnv *jni, uint32_t wholly_examined_pauses);

// Only while the gate is closed. NULL for a slot without an object.
uint32_t live_objects__slots(void);
const struct tracked_object *live_objects__at(uint32_t slot);
