// Tracks G1's humongous arrays by address, without a reference. G1 frees such an array in a young GC unless a reference
// of any kind leads to it, and nearly every one is sampled. With weak references, dead ones would fill the heap.
#pragma once

#include "agent/jvm.h"

struct humongous;

// Reads the layout of G1's regions. Call it before the others.
void humongous__start(void);
// The size from which G1 gives an object regions of its own, or 0 with another GC.
uint64_t humongous__threshold(void);

// `array` is a local reference to an array of at least that size. Returns NULL if it cannot be tracked by address.
struct humongous *humongous__new(jobject array, uint64_t size);

// These three need ring_writer__lock. humongous__free also accepts NULL, and an array that was never followed.
void humongous__follow(struct humongous *array);
void humongous__free(struct humongous *array);
bool humongous__is_dead(const struct humongous *array);

uint64_t humongous__size(const struct humongous *array);
// An array is known by its size and its identity hash.
jint humongous__hash(const struct humongous *array);

// Finds out which of the arrays a GC pause has freed. Call it only at the end of the pause, before the heap can change.
void humongous__check(void);
