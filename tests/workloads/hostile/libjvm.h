// A library that passes for HotSpot's: it exports VMStructs with every name that weft asks for, and they describe
// flags, counters, a thread and one compiled method. Whoever loads it can then spoil any of that.
#pragma once

#include <stdint.h>

#define MOCK_CODE_BYTES 64
#define MOCK_OBJECT_BYTES 256

struct mock_field {
    const char *type, *name;
    uint64_t is_static, offset, address;
};

struct mock_type {
    const char *name;
    uint64_t size;
};

struct mock_jvm {
    // All that weft can reach from the tables.
    struct {
        struct mock_field fields[160];
        struct mock_type types[16];
        uint64_t objects[2048];
    } world;
    uint64_t *exports[15]; // the variables that say where the tables are and how their rows are laid out
    uint8_t *code;
    char *blob_name; // has room for 32 bytes
    uint64_t *compile_id, *unloaded_classes;
    void *method, *loader, *blob;
};

// Builds it afresh. The compiled method is `class_name`.run, inlined into itself `inlined` times.
struct mock_jvm *mock_jvm__build(const char *class_name, int inlined);
// Where an object has a field such as "Method::_constMethod".
uint64_t *mock_jvm__field(void *object, const char *name);
