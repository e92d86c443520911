// A cache of a JVM's classes, read from their Klass structures: the name, the superclass, and the name and offset of
// each field. java_heap.h is the interface to it.
#pragma once

#include "base/array.h"
#include "hotspot/heap_layout.h"

#define MAX_CLASS_NAME_BYTES 1024

struct java_field {
    uint64_t name_hash;
    uint32_t offset; // in the object, or for a static field in the class's java.lang.Class
    char type;       // the first letter of its descriptor, such as I, J or L; L for an array too
    bool is_static;
    const struct java_class *holder;
};

struct java_class {
    uint64_t address; // the Klass*
    char *name;       // as the JVM spells it: java/lang/String, [B
    bool is_boot;     // of the boot loader and not hidden, so it is never unloaded
    struct java_class *super;
    uint32_t instance_bytes;                // 0 for an array
    uint8_t elements_offset, element_bytes; // 0 unless it is an array
    bool has_references;                    // it is an array of references

    uint64_t name_symbol, loader, checked_generation;
    bool has_read_fields;
    uint32_t injected_offsets[6]; // of the first fields that HotSpot injects, once the fields are read; or 0
    ARRAY(struct java_field) fields;
};

struct java_classes;

// Borrows both arguments. All reads go through `remote`, whose generation is the transaction.
struct java_classes *java_classes__new(const struct heap_layout *layout, struct remote_mem *remote);
void java_classes__free(struct java_classes *classes);
// Call it between transactions. Drops the classes that can be unloaded, if there are many or one has been.
void java_classes__trim(struct java_classes *classes);

// NULL if there is no class at `address`.
struct java_class *java_classes__at(struct java_classes *classes, uint64_t address);
// The Klass* of a loaded class of the boot loader, or 0.
uint64_t java_classes__find_boot(struct java_classes *classes, const char *name);
// A loader's list of classes, newest first. These take a ClassLoaderData* or a Klass*, and give a Klass* or 0.
uint64_t java_classes__first(struct java_classes *classes, uint64_t loader);
uint64_t java_classes__next(const struct java_classes *classes, uint64_t klass);
// A class enters that list before it has a name and fields. Until then, this returns 0 and not the name's length.
size_t java_classes__loaded_name(const struct java_classes *classes, uint64_t klass, char name[MAX_CLASS_NAME_BYTES]);
// See java_heap__field and java_heap__own_field.
const struct java_field *java_classes__field(struct java_classes *classes, const struct java_class *class,
                                             const char *name);
const struct java_field *java_classes__own_field(struct java_classes *classes, const struct java_class *class,
                                                 const char *name);
