// Picks a random sample of a JVM's virtual threads, at a cost that does not grow with their number.
//
// HotSpot has no list of virtual threads, but the class library keeps them in thread containers, for thread dumps: a
// root container, one for each executor, and one for each structured scope. Each container is a ConcurrentHashMap.
// Each step of the way down picks at random and multiplies a weight by the inverse of the probability, so the weights
// add up to the number of threads on average.
#pragma once

#include "hotspot/java_heap.h"

struct picked_object {
    uint64_t object;
    double weight; // how many it stands for; exactly 1 if nothing was left out
};

typedef ARRAY(struct picked_object) picked_objects;

// Within a transaction: replaces `threads` with about `limit` threads or fewer, not all of which need be virtual.
// `random` is the state of the random numbers.
void thread_containers_sample(struct java_heap *heap, size_t limit, unsigned short random[3], picked_objects *threads);
// Within a transaction: the thread with this id, or 0. It looks in the root container and in the first executors, and
// not in structured scopes.
uint64_t thread_containers_find(struct java_heap *heap, uint64_t java_id);
// Within a transaction: false if the JVM has -Djdk.trackAllThreads=false, which leaves the root container empty.
bool thread_containers_track_all(struct java_heap *heap);
