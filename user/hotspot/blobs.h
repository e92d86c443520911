// The JVM's code cache: which blob of generated code an address lies in, as of a sample.
#pragma once

#include "base/clock.h"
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
    // What a walk needs for every frame comes first, in one cache line.
    bool lasting;
    bool used;                 // since the last trim; set by whoever keeps a pointer to it
    struct epoch_stamp proven; // the latest sample that it was proven for
    uint64_t ran_ns;           // the time of the sample that last had it

    enum blob_kind kind;
    char name[64];
    uint64_t address;
    uint64_t code, code_end;
    uint64_t frame_complete; // before this address, the frame is still being built
    int32_t frame_bytes;     // 0 if it has no frame, or none of a fixed size

    // Of a method.
    uint64_t method;
    uint32_t compile_id; // 0 if unknown
    bool by_c1;
    uint64_t descs, descs_end, scopes, metadata;
    uint64_t call_stubs, handlers; // the last two parts of the code
    uint64_t deopt_handlers[2];
    int32_t original_pc_offset;

    struct guard guard;
    uint64_t batch, round;    // in which it was first read: the watchlist's, and that of the pages
    struct epoch_stamp first; // the earliest sample that it was proven for
    struct epoch_stamp last;  // the latest that it was trusted for, in `last_batch`
    uint64_t last_batch;
};

// Where to read its code and debug information. A compiled method's stay as they are, but for patches that leave its
// frame alone, so pages of earlier batches serve.
static inline struct remote_mem *blob__memory(const struct vm *vm, const struct blob *blob)
{
    return blob->kind == BLOB_COMPILED ? remote_mem__since(vm->remote, blob->round) : vm->remote;
}

struct blobs;

struct blobs *blobs__new(struct vm *vm);
void blobs__free(struct blobs *blobs);
// Frees the blobs that are not marked as used.
void blobs__trim(struct blobs *blobs);

bool blobs__contain(const struct blobs *blobs, uint64_t address);
enum lookup_result blobs__find(struct blobs *blobs, uint64_t address, const struct epoch_stamp *stamp,
                               struct blob **found);
// Call it after reading from a blob that was found: whether it was not freed meanwhile. May be on trust: see guard.h.
bool blobs__confirm(struct blobs *blobs, struct blob *blob);
bool blobs__look_again(struct blobs *blobs, struct blob *blob, const struct epoch_stamp *stamp);
// The code of the first blob whose name has this in it, among those that the JVM makes as it starts. 0 if none.
uint64_t blobs__early_code(struct blobs *blobs, const char *name_part, uint64_t *code_end);

// Whether a blob that was found for one sample stood there for another too. May be on trust.
static inline bool blobs__stood(struct blobs *blobs, struct blob *blob, const struct epoch_stamp *stamp)
{
    // Stubs and wrappers can take the place of freed code without ending an epoch, so one is not relied on for long.
    bool lately = stamp->time_ns - blob->proven.time_ns < 5 * SECOND;
    if (!blob->lasting && !(lately && same_epoch(blob->proven.code_epoch, stamp->code_epoch)))
        return blobs__look_again(blobs, blob, stamp);
    blob->ran_ns = stamp->time_ns;
    return true;
}
