// Finds the CodeBlob (an nmethod, a stub or the interpreter) that held an address of the JVM's code cache when a sample
// was taken. Blobs are cached. The JVM frees code and reuses its address, so a cached blob is validated for each
// sample, by epoch (epochs.h) or by guard (guard.h). Where neither can decide, blobs.c accepts a blob only for a recent
// sample.
#pragma once

#include "base/clock.h"
#include "hotspot/vm.h"

enum blob_kind {
    BLOB_COMPILED,      // an nmethod: a JIT-compiled Java method
    BLOB_NATIVE_METHOD, // a native method's wrapper, or a method handle intrinsic
    BLOB_INTERPRETER,
    BLOB_ADAPTER, // forwards a call: an i2c or c2i adapter, or a vtable, method handle or inline cache stub
    BLOB_CONTINUATION,
    BLOB_STUB,
};

struct blob {
    // The fields that a walk reads for every frame come first, in one cache line.
    bool permanent;               // never freed: the interpreter, or a StubRoutines blob
    bool used;                    // used since the last trim; set by whoever keeps a pointer to the blob
    struct epoch_stamp validated; // the latest sample for which the blob was validated
    uint64_t sampled_ns;          // the time of the last sample that had the blob on its stack

    enum blob_kind kind;
    char name[64];
    uint64_t address;
    uint64_t code, code_end;
    uint64_t frame_complete; // before this address, the frame is still being built
    int32_t frame_bytes;     // 0 if it has no frame, or none of a fixed size

    // For an nmethod. `descs` is its PcDesc array, `scopes` its ScopeDesc stream, and `metadata` its table of Method*.
    uint64_t method;
    uint32_t compile_id; // 0 if unknown
    bool by_c1;
    uint64_t descs, descs_end, scopes, metadata;
    uint64_t call_stubs, handlers; // where the static call stubs, and then the exception handlers, start
    uint64_t deopt_handlers[2];
    int32_t original_pc_offset;

    struct guard guard;
    uint64_t batch, generation; // the guard set's batch and remote_mem's generation when it was first read
    struct epoch_stamp first;   // the earliest sample for which the blob was validated
    struct epoch_stamp last;    // the latest sample that used it, perhaps optimistically, in `last_batch`
    uint64_t last_batch;
};

// The page cache through which to read the blob's code and debug information. An nmethod changes only by patches, such
// as to an inline cache, that do not affect its frame. So pages that were read in earlier batches are still good.
static inline struct remote_mem *blob__memory(const struct vm *vm, const struct blob *blob)
{
    return blob->kind == BLOB_COMPILED ? remote_mem__since(vm->remote, blob->generation) : vm->remote;
}

struct blobs;

struct blobs *blobs__new(struct vm *vm);
void blobs__free(struct blobs *blobs);
// Frees the blobs that are not marked as used.
void blobs__trim(struct blobs *blobs);

bool blobs__contain(const struct blobs *blobs, uint64_t address);
// Finds the blob that held `address` at the time of the sample. The blob is valid until the next trim.
enum lookup_result blobs__find(struct blobs *blobs, uint64_t address, const struct epoch_stamp *stamp,
                               struct blob **found);
// Call this after reading from a blob, to check that it was not freed meanwhile. The check may be deferred: see
// guard.h.
bool blobs__confirm(struct blobs *blobs, struct blob *blob);
// The slow path of blobs__valid_at.
bool blobs__revalidate(struct blobs *blobs, struct blob *blob, const struct epoch_stamp *stamp);
// Searches the blobs that the JVM creates at start-up for the first whose name contains `name_part`. Returns the start
// of its code, or 0.
uint64_t blobs__early_code(struct blobs *blobs, const char *name_part, uint64_t *code_end);

// Whether a blob that was found for one sample was at its address for this sample too. May be optimistic: see guard.h.
static inline bool blobs__valid_at(struct blobs *blobs, struct blob *blob, const struct epoch_stamp *stamp)
{
    // Stubs and native wrappers can replace freed code without ending an epoch, so an epoch is trusted for only 5 s.
    bool is_recent = stamp->time_ns - blob->validated.time_ns < 5 * SECOND;
    if (!blob->permanent && !(is_recent && same_epoch(blob->validated.code_epoch, stamp->code_epoch)))
        return blobs__revalidate(blobs, blob, stamp);
    blob->sampled_ns = stamp->time_ns;
    return true;
}
