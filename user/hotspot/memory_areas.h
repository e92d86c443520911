// Finds where a JVM keeps its heap, its code cache and its metaspace, and how much its direct buffers take.
//
// VMStructs does not describe metaspace. But every class and its constant pool lie there, so weft follows the JVM's
// lists of classes and takes the memory around each. After the first time it reads only the classes that are new.
#pragma once

#include "host/resident.h"
#include "hotspot/jvm.h"

struct memory_areas;

// Returns NULL if the JVM's VMStructs lack what is needed. The result does not refer to `jvm`.
struct memory_areas *memory_areas__new(struct jvm *jvm);
void memory_areas__free(struct memory_areas *areas);

// Appends the areas to `into`. Reads the JVM's classes, so call it on a worker.
void memory_areas__list(struct memory_areas *areas, const struct memory *memory, area_array *into);

// The address range that the JVM has reserved for its heap. Empty for ZGC, whose heap is not anonymous memory.
struct memory_area jvm__heap_area(struct jvm *jvm);
// Sets `bytes` to what java.nio has reserved for direct buffers, unless that cannot be read just now.
void jvm__direct_bytes(struct jvm *jvm, uint64_t *bytes);
