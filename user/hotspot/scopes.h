// Decodes an nmethod's debug information, to find the inlined methods and their bytecode indexes at a pc. A sorted
// array of PcDesc records maps each pc to a ScopeDesc, and each ScopeDesc links to that of its caller.
#pragma once

#include "frame/pc_info.h"
#include "hotspot/blobs.h"
#include "hotspot/methods.h"

// A PcDesc. It describes the code that ends at `pc`.
struct pc_desc {
    uint64_t pc;
    uint32_t scope; // the offset of its ScopeDesc; 0 if no PcDesc was found
};

// The first PcDesc at or after `pc`, and the last one before `pc`.
struct pc_desc scopes__next(const struct vm *vm, const struct blob *blob, uint64_t pc);
struct pc_desc scopes__previous(const struct vm *vm, const struct blob *blob, uint64_t pc);

// Adds the frames of a ScopeDesc and its callers to `builder`, innermost first. Scope 0 stands for the nmethod's own
// method at bci 0. Returns false if the debug information is malformed.
bool scopes__add_frames(const struct vm *vm, struct methods *methods, const struct blob *blob, uint32_t scope,
                        const struct epoch_stamp *stamp, struct pc_info_builder *builder);
