// Follows G1's humongous arrays without a reference to them. G1 frees such an array in a young collection, unless a
// reference of any kind leads to it, and nearly every one is sampled. With weak references they would fill the heap.
#pragma once

#include "agent/jvm.h"

struct humongous;

// Reads the layout of G1's regions. Call it before the others.
void humongous__start(void);
// The size from which G1 gives an object regions of its own, or 0 with another collector.
uint64_t humongous__threshold(void);

// For an array of at least that size, by a local reference. NULL if it cannot be followed this way.
struct humongous *humongous__new(jobject array, uint64_t size);

// These three need the channel's lock. The second accepts NULL, and an array that was never followed.
void humongous__follow(struct humongous *array);
void humongous__free(struct humongous *array);
bool humongous__is_dead(const struct humongous *array);

uint64_t humongous__size(const struct humongous *array);
// An array is known by its size and its identity hash.
jint humongous__hash(const struct humongous *array);

// Only at the end of a pause, while the heap stands still: finds out which of the arrays the pause has freed.
void humongous__check(void);
