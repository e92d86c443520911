// A compiled method's debug information: which methods are inlined at a pc, and at which bytecodes.
#pragma once

#include "frame/pc_info.h"
#include "hotspot/blobs.h"
#include "hotspot/methods.h"

// A record that describes the code that ends at `pc`.
struct pc_desc {
    uint64_t pc;
    uint32_t scope; // 0 if there is no such record
};

// The first at or after `pc`, and the last before it.
struct pc_desc scopes__next(const struct vm *vm, const struct blob *blob, uint64_t pc);
struct pc_desc scopes__previous(const struct vm *vm, const struct blob *blob, uint64_t pc);

// Adds a scope's frames to the draft, innermost first. For scope 0, that is the blob's own method at its start.
// False if the information makes no sense.
bool scopes__add_frames(const struct vm *vm, struct methods *methods, const struct blob *blob, uint32_t scope,
                        const struct epoch_stamp *stamp, struct pc_info_builder *builder);
