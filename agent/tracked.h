// The sampled objects whose lives are followed, by weak references. The collector keeps all else about them, by slot.
// wire.h says how they are thinned.
#pragma once

#include "agent/jvm.h"
#include "agent/wire.h"

struct tracked_object {
    jweak reference; // NULL in a free slot
    uint32_t site;
    uint32_t kilobytes; // roughly what the sample stands for; the collector's weights are the exact ones
    uint8_t rank;
    bool lent; // the agent's thread is using `reference` outside the lock, and deletes it if the slot is taken
};

bool tracked__start(uint32_t capacity);
void tracked__stop(JNIEnv *jni);

uint8_t tracked__draw_rank(void);
// Whether an object of this rank is worth a weak reference now.
bool tracked__admits(uint8_t rank);
// Under the channel's lock. Fills in the slot and level of `sample`, which must then be sent. Returns a reference
// for the caller to delete, or NULL.
jweak tracked__add(struct tracked_object object, struct wire_allocation *sample);

// By the agent's thread: reports and forgets the dead. False if the ring had no room for all of them.
bool tracked__sweep(JNIEnv *jni);

// Only while the gate is closed. NULL for a slot without an object.
uint32_t tracked__slots(void);
const struct tracked_object *tracked__at(uint32_t slot);
