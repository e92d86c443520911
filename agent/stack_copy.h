// Sends the bytes of the calling thread's stack, for weft to walk. That costs the thread a small part of what
// GetStackTrace does. weft says when it wants copies: see wire_copying.
#pragma once

#include "agent/ring_writer.h"

// Needs thread_bytes.h to know this JVM. Returns false if HotSpot's offsets are not found.
bool stack_copy__start(void);
// Stops the copying for a while. weft cannot name a class that is new to it if any class is unloaded before the walk.
void stack_copy__note_new_class(void);

// Decides how the calling thread's stack is sent. Unless that is WIRE_COPY_NONE, fills in `copy`.
enum wire_copying stack_copy__prepare(JNIEnv *jni, uint64_t time_ns, struct wire_stack_copy *copy);
// Under the ring's lock, on the same thread and in the same callback. Returns false if the ring is too full. If not,
// there is room for a sample after the copy.
bool stack_copy__send(const struct wire_stack_copy *copy);

// weft needs the JVM's memory to walk a copy, so a JVM that is exiting gives it a moment.
void stack_copy__await_walks(void);
