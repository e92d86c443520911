// The JVM's code cache: which blob of generated code an address lies in, as of a sample.
#pragma once

#include "hotspot/vm.h"

enum blob_kind {
    BLOB_COMPILED,      // a Java method
    BLOB_NATIVE_METHOD, // what calls a native method, or stands for a method handle's intrinsic
    BLOB_INTERPRETER,
    BLOB_ADAPTER, // passes a call on: between interpreted and compiled code, through a vtable or a method handle
    BLOB_CONTINUATION,
    BLOB_STUB,
};

struct blob {
    enum blob_kind kind;
    char name[64];
    uint64_t address;
    uint64_t code, code_end;
    uint64_t frame_complete; // before this address, the frame is still being built
    int32_t frame_bytes;     // 0 if it has no frame, or none of a fixed size

    // Of a method.
    uint64_t method;
    bool by_c1;
    uint64_t descs, descs_end, scopes, metadata;
    uint64_t call_stubs, handlers; // the last two parts of the code
    uint64_t deopt_handlers[2];
    int32_t original_pc_offset;

    bool lasting;
    bool used; // since the last trim; set by whoever keeps a pointer to it
    struct watch watch;
    struct moment first, proven; // the earliest and the latest sample that it was proven for
    struct moment last;          // the latest that it was trusted for, in `last_batch`
    uint64_t last_batch;
};

struct blobs;

struct blobs *blobs__new(struct vm *vm);
void blobs__free(struct blobs *blobs);
// Frees the blobs that are not marked as used.
void blobs__trim(struct blobs *blobs);

bool blobs__contain(const struct blobs *blobs, uint64_t address);
enum finding blobs__find(struct blobs *blobs, uint64_t address, const struct moment *moment, struct blob **found);
// Whether a blob that was found for one sample stood there for another too. May be on trust: see watch.h.
bool blobs__stood(struct blobs *blobs, struct blob *blob, const struct moment *moment);
// The code of the first blob whose name has this in it, among those that the JVM makes as it starts. 0 if none.
uint64_t blobs__early_code(struct blobs *blobs, const char *name_part, uint64_t *code_end);
