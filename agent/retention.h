// Bounds the garbage that the agent's weak references keep in the heap. Generational ZGC treats them as strong in young
// collections, so a tracked object, and all that it refers to, stays until a major one. G1 does the same with a
// humongous array that cannot be tracked by its address. Other GCs need none of this.
#pragma once

#include "agent/jvm.h"

// Each pool has a budget of its own.
enum retention_pool { POOL_NONE, POOL_SMALL, POOL_LARGE, POOL_COUNT };

// What one tracked object may cost.
struct charge {
    float bytes;
    float draw, chance; // the object is tracked while its draw, from 0 to 1, is below its chance
    enum retention_pool pool;
};

void retention__start(bool young_collections_keep_all);
// On the agent's thread, whenever it wakes. The budgets follow the heap in use after GCs.
void retention__observe(uint64_t heap_used, uint32_t pauses);

// The cost of a weak reference to this object. The chance is 0 if the object must not get one.
struct charge retention__charge(JNIEnv *jni, jclass class, const char *signature, uint64_t size);

// All the rest need the ring's lock.

// Sets the draw and the chance, and returns whether to track the object.
bool retention__admit(struct charge *charge, uint32_t site);

// When a count is wanted, the caller counts every object that no collection of the whole heap has kept yet, and then
// asks for the new chance of each.
bool retention__wants_count(void);
void retention__begin_count(void);
void retention__count(const struct charge *charge, uint32_t site);
void retention__end_count(void);
float retention__chance(const struct charge *charge, uint32_t site);
