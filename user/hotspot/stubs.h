// Names for the routines that share a blob: intrinsics and other stubs, and the interpreter's pieces.
#pragma once

#include "hotspot/vm.h"

struct stub {
    uint64_t start, end;
    char name[96];
};

struct stubs;

struct stubs *stubs__new(struct vm *vm, const struct vmstructs *structs);
void stubs__free(struct stubs *stubs);

// Both return NULL if there is none. Results are borrowed until the next call.
const struct stub *stubs__stub(struct stubs *stubs, uint64_t address);
const struct stub *stubs__codelet(struct stubs *stubs, uint64_t address);
