// Connects the three identities of a Java thread: HotSpot's JavaThread, the java.lang.Thread with its id, and the
// kernel's thread id. Call these functions within a transaction (java_heap.h).
#pragma once

#include "hotspot/java_heap.h"

struct listed_thread {
    uint64_t address; // the JavaThread*; 0 for a virtual thread, and for one that has not started or has ended
    uint64_t object;  // the java.lang.Thread
    uint64_t java_id;
    uint32_t inner_tid; // in the JVM's PID namespace; 0 whenever `address` is
};

typedef ARRAY(uint64_t) thread_addresses;

// Replaces the contents of `addresses` with the JavaThread* of every platform thread.
void thread_list__addresses(struct java_heap *heap, thread_addresses *addresses);

// Each returns false if there is no such thread. A thread that is just attaching to the JVM has no object yet.
bool thread_list__at(struct java_heap *heap, uint64_t address, struct listed_thread *thread);
bool thread_list__of_object(struct java_heap *heap, uint64_t object, struct listed_thread *thread);
// Finds platform threads only. It reads every one of them, so remember the answer: ids are never reused.
bool thread_list__of_id(struct java_heap *heap, uint64_t java_id, struct listed_thread *thread);

// The kernel's id of the JavaThread, as in `struct listed_thread`. It reads no object, so it also works during a GC.
uint32_t thread_list__inner_tid(struct java_heap *heap, uint64_t address);
