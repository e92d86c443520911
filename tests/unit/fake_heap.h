// A fake Java heap in a block of the test's own memory, with HotSpot's structures for classes, and the parts of the
// class library that weft reads: Strings, threads, continuations and thread containers.
#pragma once

#include "hotspot/jvm.h"

#define FAKE_HEAP_BASE 0x40000000ULL
#define FAKE_HEAP_BYTES (1 << 20)

struct fake_heap {
    uint8_t *bytes;
    size_t used;
    struct memory memory;
    struct heap_layout layout;
    struct remote_mem *remote;
    struct jvm jvm; // only `heap` and `jvm_offsets` are set
    struct map classes, offsets;
    uint64_t loader, virtual_threads;
};

// `release` 17 has arrays of fields and plain references, and 21 has streams of fields and compressed references.
struct fake_heap *fake_heap__new(int release, enum load_barrier barrier);
void fake_heap__free(struct fake_heap *fake);

void fake_heap__write(struct fake_heap *fake, uint64_t address, uint64_t value, size_t size);
uint64_t fake_heap__allocate(struct fake_heap *fake, size_t size);
// `fields` is a list such as "Lname Jtid $ICOUNT": a type and a name each, after a $ if it is static. Returns the
// Klass*.
uint64_t fake_heap__class(struct fake_heap *fake, const char *name, const char *super, const char *fields,
                          bool is_boot);
void fake_heap__rename_class(struct fake_heap *fake, uint64_t klass, const char *name);
uint64_t fake_heap__object(struct fake_heap *fake, const char *class);
uint64_t fake_heap__array(struct fake_heap *fake, uint32_t length);
void fake_heap__set_element(struct fake_heap *fake, uint64_t array, uint64_t index, uint64_t object);
uint64_t fake_heap__string(struct fake_heap *fake, const char *bytes, size_t size, bool is_utf16);
// `field` is "Class.name". `object` is 0 for a static field.
void fake_heap__set(struct fake_heap *fake, uint64_t object, const char *field, uint64_t value);
// Adds a parked virtual thread, with a chunk of four words, to the root container, which has 8,192 bins.
uint64_t fake_heap__virtual_thread(struct fake_heap *fake, uint32_t id);
